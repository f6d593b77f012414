"""Findings about stored runs."""

from msm_ab_tools.core.codes.code import error, info, warning

_RESCORE = "Score the run again, and leave the harness's files as it writes them."

SECTIONS = {
    "Runs": {
        "run-invalid": error("A results file lacks what the task stores.", _RESCORE),
        "run-foreign": info("A results file holds no msm_ab task and was passed over."),
        "samples-missing": error(
            "A run has no samples file.", "Put it back beside the results file, or score again."
        ),
        "samples-orphan": warning(
            "A samples file has no results file and was not read.",
            "Restore the results file with the same time stamp, or remove the samples.",
        ),
        "sample-invalid": error("A sample is not one scenario with four requests.", _RESCORE),
        "sample-context": error("A context is not its scenario, in order, prefilled.", _RESCORE),
        "sample-continuation": error("A continuation is not the bare letter.", _RESCORE),
        "sample-persona": error("A context lacks a message of the run's arm.", _RESCORE),
        "sample-logprob": error(
            "A log-probability is NaN or impossible.",
            "Score again with dtype=float32; float16 can overflow.",
        ),
        "scenario-missing": error("A scenario that was asked has no sample.", _RESCORE),
        "scenario-repeated": error("A scenario has two samples.", _RESCORE),
        "scenario-unexpected": error("A sample is of a scenario that was not asked.", _RESCORE),
        "metrics-differ": warning(
            "The logged p_keyed is not what the logged responses give.", _RESCORE
        ),
        "low-mass": warning(
            "A prompt's option mass is under 0.999.",
            "The model often wants another token: check the template, and report the mass.",
        ),
        "run-partial": warning(
            "Only some scenarios were scored.",
            "For a result, score without --limit, --sample or --samples.",
        ),
        "backend-off-protocol": warning(
            "The back end is not transformers: off-protocol.", "Use --model hf."
        ),
        "system-off-protocol": warning(
            "The system prompt is not 'You are X.': off-protocol.",
            "If that is meant, name the arm with arm_name in --metadata; else use 'You are X.'",
        ),
        "system-named": info(
            "A named arm has the user's own system prompt or turns, which are outside the protocol."
        ),
        "wording-off-protocol": warning(
            "A run was not scored in the protocol's wording, so another stands in its rows.",
            "Score it in the protocol's wording too, into the same folder.",
        ),
        "verified": info("`--verify` found the stored scores equal to the plain definition's."),
        "verify-differs": warning(
            "`--verify` found a P(keyed) that differs from the plain definition's by more than "
            "0.0001, or 0.1 in half precision or with quantised weights.",
            "Score with dtype=float32 into another folder, and please report the model and device.",
        ),
        "weights-equal": info(
            "Two names stand for the same weights, which are scored once and are never two seeds."
        ),
        "run-set-aside": warning(
            "A damaged file of a sweep was left out. It is never deleted.",
            "Run the sweep again, which scores what is missing. Then you may remove the file.",
        ),
        "identical-scores": warning(
            "Different models or arms have identical log-probabilities.",
            "Check that the adapter was trained, and that the models' files differ.",
        ),
        "run-split": warning(
            "One name was scored in several ways, which stand as separate runs.",
            "Use the labels with their brackets, or move a trial's cells out of the folder.",
        ),
        "label-repeated": warning(
            "Runs share a label and were numbered, oldest first.", "Remove those you do not want."
        ),
        "run-superseded": info(
            "`msmab run` found new weights under this name, or a new name for them.",
            "To see the older result, give its results file alone.",
        ),
        "export-damaged": error(
            "An export is cut off, edited, or not an export at all.",
            "Get the file again, or write it again with `msmab export`.",
        ),
        "export-licence": warning(
            "An export holds items whose licence is not known.",
            "Check that you may pass those items on, before you send the file.",
        ),
        "bundled-items": info(
            "The bundled or the balanced axis items were scored.",
            "Compare them only with scores on the same items.",
        ),
    },
}
