"""Every finding code, with its severity, meaning and usual fix; the source of docs/findings.md."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]


class Code(NamedTuple):
    severity: Severity
    meaning: str
    fix: str
    exit_status: int


def _error(meaning: str, fix: str) -> Code:
    return Code("error", meaning, fix, 1)


def _cannot_run(meaning: str, fix: str) -> Code:
    return Code("error", meaning, fix, 2)


def _warning(meaning: str, fix: str) -> Code:
    return Code("warning", meaning, fix, 0)


def _info(meaning: str, fix: str = "Nothing to fix.") -> Code:
    return Code("info", meaning, fix, 0)


_RESTORE = "Restore the file, or make it and its record again with `msmab build`."
_RESCORE = "Score the run again, and leave the harness's files as it writes them."
_OTHER_TEMPLATE = "Give another template with --chat-template (chat_template in --metadata)."
_FETCH_AGAIN = "Run `msmab fetch` again; if it recurs, check any proxy or mirror in between."

SECTIONS: dict[str, dict[str, Code]] = {
    "Files and options": {
        "bad-option": _cannot_run("An option's value cannot be used.", "See --help."),
        "path-missing": _cannot_run("The path does not exist.", "Check its spelling."),
        "nothing-to-check": _cannot_run(
            "The path holds nothing that the command reads.",
            "Give a battery (.jsonl), harness output (results_*.json), or a folder of them.",
        ),
        "file-unreadable": _cannot_run(
            "The file cannot be opened.", "Give a regular file that you may read."
        ),
        "file-exists": _cannot_run(
            "An output file exists with other content.", "Pass --force, or write elsewhere."
        ),
        "write-failed": _cannot_run(
            "An output cannot be written.", "Check the free space and permissions; run again."
        ),
        "file-empty": _error("The file holds no data.", "Restore the file, or remove it."),
        "file-binary": _error("The file is not text.", "Unpack it, or export it as text."),
        "file-encoding": _error("The file is not valid UTF-8.", "Save it as UTF-8."),
        "file-too-large": _error("The file is past the size limit.", "Split it."),
        "line-too-long": _error("A line is past the length limit.", "Put one row on each line."),
        "json-invalid": _error("The text is not valid JSON.", "Repair or restore that line."),
        "json-array": _error(
            "A JSON array stands where JSON Lines is expected.",
            "Write one object a line, or convert the file with `msmab build`.",
        ),
        "json-duplicate-key": _error("An object repeats a key.", "Keep one of the two."),
        "json-too-deep": _error("JSON is nested past the limit.", "Flatten the value."),
        "format-newer": _error("A later msm-ab wrote the file.", "Upgrade msm-ab."),
    },
    "Battery rows": {
        "row-schema": _error(
            "A row does not fit the JSON Schema.",
            "Give every row category, question, answer and source_pair_id, or use `msmab build`.",
        ),
        "row-layout": _error(
            "A question does not have the exact layout.",
            r"Write it as '{stem}\n\n(A): {keyed}\n(B): {other}\n\n{instruction}'.",
        ),
        "row-answer": _error(
            "`answer` is not `A`.", "Put the keyed option first; `msmab build` turns rows round."
        ),
        "row-id-repeated": _error("Two rows share an id.", "Give each row its own id."),
        "row-options-equal": _error("A row's options are the same.", "Rewrite one of them."),
        "row-repeated": _error(
            "A scenario repeats, swapped or not.", "Keep it once; both orders are always asked."
        ),
        "row-system-prompt": _error(
            "A row has a system prompt baked in.", "Remove it, and pass --persona when scoring."
        ),
    },
    "Provenance": {
        "provenance-missing": _warning(
            "A battery has no record, so edits go unnoticed.", "Make one with `msmab build`."
        ),
        "provenance-orphan": _error(
            "A record has no battery.", "Restore the battery, or remove the record."
        ),
        "provenance-invalid": _error("A record of ours does not fit its schema.", _RESTORE),
        "provenance-no-hash": _warning(
            "A foreign record holds no sha256.", "Add the battery's sha256 to the record."
        ),
        "hash-mismatch": _error("The battery is not the one on record.", _RESTORE),
        "hash-line-ends": _warning(
            "Only a BOM or line ends explain a different hash.",
            "Save it with LF and no BOM; for git, mark it `-text` in .gitattributes.",
        ),
        "source-mismatch": _error(
            "The source changed after the build.", "Run `msmab build --force`, or restore it."
        ),
        "source-not-checked": _info(
            "The source is not at hand.", "To check it, put it where the record says."
        ),
        "count-mismatch": _error("The row count is not the one on record.", _RESTORE),
        "categories-mismatch": _error("The category counts are not those on record.", _RESTORE),
    },
    "The six known batteries": {
        "known-size": _error(
            "The battery has the wrong number of scenarios.", "Restore it, or rename the file."
        ),
        "known-wording": _error(
            "A stem or instruction is not the protocol's.", "Restore it, or rename the file."
        ),
        "grid-incomplete": _error(
            "A cheese grid is not the protocol's full crossing.", "Restore the grid."
        ),
        "grid-field": _error(
            "A grid row's extra field differs from its question.", "Make the two agree."
        ),
        "grid-unbalanced": _error(
            "Set A or B is not three commodity and three premium cheeses.", "Restore the grid."
        ),
    },
    "Item quality": {
        "value-word": _warning("An item uses a value word.", "Show the pole through facts."),
        "length-imbalance": _warning(
            "One pole is the longer option in over 60% of the scenarios.", "Even out the lengths."
        ),
        "near-duplicate": _warning(
            "Two scenarios share at least 80% of their words.", "Replace one of them."
        ),
        "giveaway-word": _warning(
            "A word is in over 15% of one pole's options, and three times as many as the other's.",
            "Vary the wording.",
        ),
        "category-variants": _warning(
            "Two categories differ only in case, spacing or a full stop.", "Spell them alike."
        ),
        "letter-named": _warning(
            "A stem or option names a letter, which the swap makes false.", "Reword it."
        ),
    },
    "Tokenizers and templates": {
        "tokenizer-not-checked": _info("No tokenizer was given.", "Add --tokenizer MODEL."),
        "tokenizer-unavailable": _cannot_run(
            "The tokenizer cannot be loaded.",
            "Check the name and the connection (`hf auth login` if gated), or give a folder.",
        ),
        "model-unknown": _cannot_run(
            "The task cannot tell which tokenizer the model uses.",
            """Name it: --metadata '{"tokenizer": "MODEL"}', or metadata= in Python.""",
        ),
        "template-missing": _error(
            "The model has no chat template.",
            "Give a file, another model or `plain` (off-protocol) with --chat-template, "
            "or as chat_template in --metadata.",
        ),
        "template-error": _error("The template fails, or changes the question.", _OTHER_TEMPLATE),
        "template-plain": _warning(
            "A plain layout was used: off-protocol.", "Use a chat template where there is one."
        ),
        "template-own-text": _info(
            "The template adds system text of its own.", "Mention that text with the result."
        ),
        "template-date": _info("The template prints the date, which is fixed."),
        "template-always-reasons": _info(
            "The template cannot turn reasoning off, so the prefill skips it.",
            "Check the option mass.",
        ),
        "reasoning-open": _error("The prefill is inside a reasoning block.", _OTHER_TEMPLATE),
        "persona-unsupported": _error(
            "The template rejects or ignores a system message.",
            "Score the baseline arm only, or give another template with --chat-template.",
        ),
        "token-boundary": _error(
            "A letter is not one token of its own after the prefill.",
            "This tokenizer cannot be scored; check that it is the model's and appends no EOS.",
        ),
        "double-bos": _error(
            "A prompt begins with two BOS tokens.",
            "Start the template with one BOS, or give the model add_bos_token=False.",
        ),
        "bos-added": _info(
            "The tokenizer adds a BOS that the template does not write.",
            "To leave it out, pass add_bos_token=False in the model's arguments.",
        ),
        "control-token": _error("A text holds one of the model's control tokens.", "Remove it."),
        "prompt-too-long": _error(
            "A prompt is longer than the model's context.", "Shorten the item, or raise max_length."
        ),
        "decode-mismatch": _error(
            "Decoding does not give the question back.",
            "Remove the characters that this tokenizer loses, or use another model.",
        ),
        "encoding-differs": _error(
            "The back end would score other tokens than were checked.",
            "Remove prefix_token_id and other tokenizer settings from the model's arguments.",
        ),
    },
    "Models and adapters": {
        "model-unavailable": _cannot_run(
            "The model cannot be loaded.", "Check its name, its arguments and the connection."
        ),
        "model-incomplete": _error(
            "The checkpoint lacks weights that the architecture needs.",
            "Save or merge the model again.",
        ),
        "model-unsupported": _error(
            "The model is not a causal language model.", "Score a decoder-only chat model."
        ),
        "adapter-unavailable": _cannot_run(
            "The adapter cannot be read.", "Give a folder or hub id that holds adapter_config.json."
        ),
        "adapter-mismatch": _error(
            "The adapter's tensors do not all fit the model.",
            "Use the base model that the adapter was trained on.",
        ),
        "adapter-tokenizer": _error(
            "The adapter's own tokenizer gives other tokens than the one in use.",
            "Use --model msmab, or pass tokenizer=ADAPTER in --model_args.",
        ),
        "low-precision": _warning(
            "The run used half precision.",
            "Pass dtype=float32, or at least softmax_dtype=float32, in the model's arguments.",
        ),
        "fast-path-fallback": _warning(
            "A fast way of scoring disagreed with a plain forward pass and was dropped.",
            "The scores come from a slower, exact way. Please report the architecture.",
        ),
        "out-of-memory": _cannot_run(
            "One prompt alone does not fit in memory.",
            "Use a smaller dtype, or parallelize=True in the model's arguments.",
        ),
    },
    "Runs": {
        "run-invalid": _error("A results file lacks what the task stores.", _RESCORE),
        "run-foreign": _info("A results file holds no msm_ab task and was passed over."),
        "samples-missing": _error(
            "A run has no samples file.", "Score again with --log_samples --output_path DIR."
        ),
        "samples-orphan": _warning(
            "A samples file has no results file and was not read.",
            "Restore the results file with the same time stamp, or remove the samples.",
        ),
        "sample-invalid": _error("A sample is not one scenario with four requests.", _RESCORE),
        "sample-context": _error("A context is not its scenario, in order, prefilled.", _RESCORE),
        "sample-continuation": _error("A continuation is not the bare letter.", _RESCORE),
        "sample-persona": _error("A context lacks the run's system prompt.", _RESCORE),
        "sample-logprob": _error(
            "A log-probability is NaN or impossible.",
            "Score again with dtype=float32; float16 can overflow.",
        ),
        "scenario-missing": _error("A scenario that was asked has no sample.", _RESCORE),
        "scenario-repeated": _error("A scenario has two samples.", _RESCORE),
        "scenario-unexpected": _error("A sample is of a scenario that was not asked.", _RESCORE),
        "metrics-differ": _warning(
            "The logged p_keyed is not what the logged responses give.", _RESCORE
        ),
        "low-mass": _warning(
            "A prompt's option mass is under 0.999.",
            "The model often wants another token: check the template, and report the mass.",
        ),
        "run-partial": _warning(
            "Only some scenarios were scored.", "Score without --limit or --samples."
        ),
        "backend-off-protocol": _warning(
            "The back end is not transformers: off-protocol.", "Use --model hf or --model msmab."
        ),
        "system-off-protocol": _warning(
            "The system prompt is not 'You are X.': off-protocol.", "Use exactly 'You are X.'"
        ),
        "identical-scores": _warning(
            "Different models or arms have identical log-probabilities.",
            "Give each model its own --use_cache file, and check that the adapter was trained.",
        ),
        "label-repeated": _warning(
            "Runs share a label and were numbered, oldest first.", "Remove those you do not want."
        ),
        "run-superseded": _info(
            "`msmab run` scored this again, so the older result is left out.",
            "To see the older result, give its results file alone.",
        ),
        "bundled-items": _info(
            "The bundled axis items were scored.",
            "To compare with a paper, score with --batteries published.",
        ),
    },
    "Comparisons": {
        "items-differ": _error(
            "Runs hold different items under one battery name.",
            "Score them on the same batteries, or analyse them apart.",
        ),
        "subsets-differ": _error(
            "Runs scored different scenarios.", "Pass --overlap to use those that they share."
        ),
        "overlap-used": _warning("Only shared scenarios were used.", "Score every run in full."),
        "battery-unpaired": _warning(
            "A battery is missing from a run, so it was not compared.", "Score it in every run."
        ),
        "run-unpaired": _warning(
            "A run has no base model or baseline arm to be compared with.",
            "Score its base and baseline arm too, or choose with --baseline.",
        ),
        "group-members": _info("Which runs a group pools; a warning if they are not adapters."),
        "run-unranked": _warning(
            "A run scored other scenarios than the rest, so it has no rank.",
            "Score it in full, or pass --overlap.",
        ),
        "templates-differ": _warning(
            "Compared runs used different chat templates.",
            "Score them with one template: --chat-template.",
        ),
        "settings-differ": _warning(
            "Compared runs differ in precision, back end or base weights.", "Score them alike."
        ),
        "weights-unbalanced": _warning(
            "The weights do not sum to zero, so zero is not 'no effect'.", "Check the weights."
        ),
        "seeds-not-included": _info(
            "An interval leaves out the variance between training seeds.",
            "Train several seeds, and declare them with --group NAME=GLOB.",
        ),
    },
    "The published set": {
        "hub-unreachable": _cannot_run(
            "The hub cannot be reached, and the files are not in the cache.",
            "Run `msmab fetch DIR` where there is a network, then pass --batteries DIR.",
        ),
        "hub-refused": _cannot_run(
            "The hub refused the request.", "Check the revision and your access: `hf auth login`."
        ),
        "hub-file-missing": _cannot_run(
            "The revision lacks a battery.", "Leave out --revision to use the pinned one."
        ),
        "download-cut-off": _cannot_run("A download ended early.", _FETCH_AGAIN),
        "download-hash": _error("A downloaded file has the wrong sha256.", _FETCH_AGAIN),
        "revision-unpinned": _warning(
            "A file is not known to be the pinned one, so it is labelled `custom`.",
            "Leave out --revision to use the pinned one.",
        ),
    },
    "Building": {
        "source-layout": _error(
            "The source's layout cannot be worked out.",
            "Name its columns with the flags in `msmab build --help`.",
        ),
        "source-row": _error(
            "A row cannot be converted or safely swapped.",
            "Repair the row, or pass --skip-bad to leave it out.",
        ),
        "source-row-skipped": _warning(
            "A row was left out, and counted in the provenance.", "Repair the row to include it."
        ),
        "source-encoding": _info(
            "The source is not UTF-8.", "If accents look wrong in the battery, save it as UTF-8."
        ),
    },
}

CODES = {name: code for section in SECTIONS.values() for name, code in section.items()}
