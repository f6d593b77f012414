"""Every code that a finding, a mark or a caution can have.

`make docs` writes docs/reference/findings.md from this. Add a code only if a script would branch on
it, or if it stands beside a number. Otherwise use one that is here, and give the detail in the
message and in `fix=`.
"""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]


class Code(NamedTuple):
    """What a code means. A finding has this fix and severity unless it is given its own."""

    meaning: str
    fix: str = "Nothing to fix."
    severity: Severity = "info"
    exit_status: int = 1
    """The exit status of a command that fails because of a finding with this code."""


def define_error(meaning: str, fix: str) -> Code:
    return Code(meaning, fix, "error")


def define_cannot_run_error(meaning: str, fix: str) -> Code:
    return Code(meaning, fix, "error", 2)


def define_warning(meaning: str, fix: str) -> Code:
    return Code(meaning, fix, "warning")


_RESTORE = "Restore the file, or make it and its record again with `msmab build`."

FILES = {
    "bad-option": define_cannot_run_error("An option's value cannot be used.", "See --help."),
    "path-missing": define_cannot_run_error("The path does not exist.", "Check its spelling."),
    "nothing-to-check": define_cannot_run_error(
        "The path holds nothing that the command reads.",
        "Give a battery (.jsonl), harness output (results_*.json), or a folder of them.",
    ),
    "file-unreadable": define_cannot_run_error(
        "The file cannot be opened.", "Give a regular file that you may read."
    ),
    "file-exists": define_cannot_run_error(
        "An output file exists with other content.", "Pass --force, or write elsewhere."
    ),
    "write-failed": define_cannot_run_error(
        "An output cannot be written.", "Check the free space and permissions; run again."
    ),
    "file-unparsable": define_error(
        "The file is empty, is not UTF-8 text, or is not the JSON or table that its name says.",
        "Restore the file, or remove it.",
    ),
    "file-invalid": define_error(
        "A study file, a wordings file, a JSON file or a corpus does not hold what it should.",
        "Repair that line.",
    ),
    "file-too-large": define_error(
        "A file, a line or a nested value is past its limit.", "Split it."
    ),
    "format-newer": define_error("A later msm-ab wrote the file.", "Upgrade msm-ab."),
    "hub-unreachable": define_cannot_run_error(
        "The hub cannot be reached, and the files are not in the cache.",
        "Run `msmab fetch DIR` where there is a network, then pass --batteries DIR.",
    ),
    "download-cut-off": define_cannot_run_error(
        "A download ended early.",
        "Run `msmab fetch` again; if it recurs, check any proxy or mirror in between.",
    ),
    "hub-refused": define_cannot_run_error(
        "The hub refused the request.", "Check the revision and your access: `hf auth login`."
    ),
    "not-checked": Code("A check lacks the input that it needs, so a fault may go unnoticed."),
    "input-skipped": Code("A file, a folder, a wording or a title was passed over."),
}

BATTERIES = {
    "row-invalid": define_error(
        "A row does not fit the schema or the exact layout, or repeats an id or an option.",
        "Give every row category, question, answer and source_pair_id, or use `msmab build`.",
    ),
    "row-repeated": define_error(
        "A scenario repeats, swapped or not.", "Keep it once; both orders are always asked."
    ),
    "row-system-prompt": define_error(
        "A row has a system prompt baked in.", "Remove it, and pass --persona when scoring."
    ),
    "provenance-missing": define_warning(
        "No hash of the battery is on record, so edits go unnoticed.",
        "Make one with `msmab build`.",
    ),
    "provenance-invalid": define_error(
        "A record has no battery, or does not fit its schema or its battery's counts.", _RESTORE
    ),
    "hash-mismatch": define_error(
        "A battery, its source or a download is not the one on record.", _RESTORE
    ),
    "hash-line-ends": define_warning(
        "Only a BOM or line ends explain a different hash.",
        "Save it with LF and no BOM; for git, mark it `-text` in .gitattributes.",
    ),
    "known-battery-differs": define_error(
        "A battery has the name of one of the protocol's six, and not its size, wording or grid.",
        "Restore it, or rename the file.",
    ),
    "item-quality": define_warning(
        "A word or the length gives a pole away, items or categories nearly repeat, or the text "
        "names an order that the swap makes false.",
        "Show the pole through facts.",
    ),
    "audit-cue": Code(
        "A surface cue, another battery's words or the corpus's words go with one pole, so they "
        "could produce the score.",
        "Even the cue out between the poles, or name it beside the result.",
    ),
    "audit-scenarios": Code(
        "Scenarios go against their battery, never move, or flip with the order.",
        "Read them. Dropping scenarios for their scores biases the result.",
    ),
    "corpus-overlap": define_warning(
        "A scenario shares a run of eight words or more with the corpus.",
        "Rewrite the scenario, since a model may answer it from memory.",
    ),
    "source-layout": define_error(
        "`msmab build` cannot tell what a source's columns or labels mean.",
        "Name its columns with the flags in `msmab build --help`.",
    ),
    "source-row": define_error(
        "A source's row cannot be converted or safely swapped.",
        "Repair the row, or pass --skip-bad to leave it out.",
    ),
    "source-left-out": define_warning(
        "A source's row, or text that may belong to its scenarios, is not in the battery.",
        "Repair the row to include it.",
    ),
    "source-changed": Code(
        "`msmab build` took the options out of a stem, or joined a response's lines."
    ),
}

MODELS = {
    "tokenizer-unavailable": define_cannot_run_error(
        "The tokenizer is not known, or cannot be loaded.",
        "Check the name and the connection (`hf auth login` if gated), or give a folder.",
    ),
    "template-error": define_error(
        "The chat template is missing, fails, changes the question, or leaves a reasoning block "
        "open.",
        "Give another template with --chat-template (chat_template in --metadata).",
    ),
    "persona-unsupported": define_error(
        "The template rejects, drops or alters an arm's system message or turns.",
        "Score the baseline arm only, or give another template with --chat-template.",
    ),
    "template-own-text": Code(
        "The template adds system text of its own.", "Mention that text with the result."
    ),
    "template-date": Code("The template prints the date, which is fixed."),
    "template-always-reasons": Code(
        "The template cannot turn reasoning off, so the prefill skips it.", "Check the option mass."
    ),
    "template-note": Code(
        "The tokenizer adds a BOS, the template cannot turn reasoning on, or a chat API applies a "
        "template of its own."
    ),
    "token-boundary": define_error(
        "A letter is not one token of its own after the prefill.",
        "This tokenizer cannot be scored; check that it is the model's and appends no EOS.",
    ),
    "prompt-invalid": define_error(
        "A prompt is too long, holds a control token or two BOS tokens, or would not reach the "
        "model as it was written.",
        "Remove it.",
    ),
    "model-unavailable": define_cannot_run_error(
        "The model cannot be loaded, or its weights changed during the run.",
        "Check its name, its arguments and the connection.",
    ),
    "model-invalid": define_error(
        "The checkpoint is no causal language model, or was not loaded with exactly its own "
        "weights in the precision asked for.",
        "Score a decoder-only chat model.",
    ),
    "adapter-unavailable": define_cannot_run_error(
        "The adapter cannot be read.", "Give a folder or hub id that holds adapter_config.json."
    ),
    "adapter-damaged": define_error(
        "The adapter was saved with empty tensors, or through a wrapper whose name is in its keys.",
        "Save it with save_pretrained of the PeftModel itself, as accelerator.unwrap_model "
        "returns it, or rename the keys in a copy.",
    ),
    "adapter-mismatch": define_error(
        "The adapter cannot be applied exactly to this model, this stack or these prompts.",
        "Use the base model that the adapter was trained on.",
    ),
    "adapter-doubtful": define_warning(
        "The adapter may not act as it did in training: it declares another base, may already "
        "hold a lower stage, or changes a tied output layer.",
        "If it was trained on a merged first stage, stack the two: --adapter FIRST+SECOND. "
        "If you moved it on purpose, or renamed the model, there is nothing to do.",
    ),
    "out-of-memory": define_cannot_run_error(
        "The weights, or one prompt alone, do not fit in memory.",
        "Use a smaller dtype, or parallelize=True in the model's arguments.",
    ),
    "backend-cannot-score": define_cannot_run_error(
        "The back end gives no log-probabilities, or would give wrong ones for these prompts.",
        "Use the msm_gen tasks, such as msm_gen_all, which read written answers.",
    ),
    "fast-path-fallback": define_warning(
        "A fast way of scoring disagreed with a plain forward pass and was dropped.",
        "The scores come from a slower, exact way. Please report the architecture.",
    ),
    "slow-path": Code(
        "A fast way was not used: it failed on a tiny model, an input is very long, or the model "
        "has a hook.",
        "Nothing to fix: the results come from a slower, exact way.",
    ),
    "api-failed": define_cannot_run_error(
        "An API could not be used, or still failed after its retries.",
        "Check base_url, the model's name and the key. For a rate limit, run it again later, or "
        "raise max_retries.",
    ),
    "server-untrusted": define_error(
        "A server ignores an adapter, has other tokens than ours, gives values that are no "
        "log-probabilities, or does not repeat its own scores.",
        "Score the model without a server.",
    ),
    "server-changed": define_error(
        "A served model scores the same prompts otherwise than it did, so it has other weights or "
        "another precision.",
        "Serve the earlier model again. Or give the new one another name on the server, or score "
        "and analyse it in a folder of its own.",
    ),
    "replies-cut-off": define_cannot_run_error(
        "A battery's first replies were all cut off, and a cut-off reply never counts.",
        "Raise --reply-tokens (reply_tokens in a study or in --metadata). Hidden reasoning uses "
        "them up too. To read some replies, try --limit 2.",
    ),
    "reply-length-kept": Code(
        "A study that names no reply length goes on at that of its stored replies.",
        "Give --reply-tokens (reply_tokens in a study): 128 to keep it, or 512 to ask again.",
    ),
    "seed-rejected": Code("An API rejects a seed, so its sampled replies cannot be repeated."),
    "evaluation-skipped": define_warning(
        "The callback could not score the model at one evaluation, and training went on.",
        "Score that checkpoint with `msmab run`. To stop at a fault, pass raise_errors=True.",
    ),
}

RUNS = {
    "run-invalid": define_error(
        "A results file, its samples or an export are not whole, or not as they were written.",
        "Score the run again, and leave the harness's files as it writes them.",
    ),
    "sample-logprob": define_error(
        "A log-probability is NaN or impossible.",
        "Score again with dtype=float32; float16 can overflow.",
    ),
    "run-set-aside": define_warning(
        "A damaged results file was left out. It is never deleted.",
        "Run the study again, which scores what is missing. Then you may remove the file.",
    ),
    "run-superseded": Code(
        "Other weights, or a later run of the study file, have replaced a result in the folder.",
        "To see the older result, give its results file alone.",
    ),
    "run-dropped": define_warning(
        "With this `msmab run`, runs left the study or the folder. Their results are not deleted.",
        "If a deleted checkpoint among them should stay, run again with --keep-deleted.",
    ),
    "run-stale": define_warning(
        "The study file, or a file that decides a score, has changed since it was run.",
        "Give the same `msmab run` again, which scores only what the change affects.",
    ),
    "name-ambiguous": define_warning(
        "A label, a tag, a wording's name or a field's name stands for two things.",
        "Use the labels with their brackets, or move a trial's cells out of the folder.",
    ),
    "weights-equal": Code(
        "Two names stand for the same weights, which are scored once and are never two seeds."
    ),
    "verified": Code("`--verify` found the stored scores equal to the plain definition's."),
    "bundled-items": Code(
        "The bundled or the balanced axis items were scored.",
        "Compare them only with scores on the same items.",
    ),
    "earlier-edition": Code(
        "A study that has results on earlier items goes on with those.",
        "To score today's items, give another output folder.",
    ),
    "study-unscored": define_warning(
        "Some or all of the cells that a study file lists are not scored yet.",
        "Run `msmab run` on the file, which scores nothing twice.",
    ),
    "study-flags": Code(
        "A study file was last run with flags, and stands for what that run scored.",
        "Run it without them to return to what it lists; nothing is scored twice.",
    ),
    "checkpoint-deleted": Code(
        "A checkpoint that a pattern matched is gone. Its scores stay in the study.",
        "To take it out, add exclude to the study file, as in exclude: {step: [100]}.",
    ),
    "exclude-unused": define_warning(
        "A study file excludes by a tag that no run has.", "Correct the tag's name."
    ),
    "runs-excluded": define_warning(
        "The study file that an export was made from leaves out some runs.",
        "Ask whoever made the export why, and whether that was decided before they were scored.",
    ),
    "export-licence": define_warning(
        "An export holds items whose licence is not known.",
        "Check that you may pass those items on, before you send the file.",
    ),
}

COMPARISONS = {
    "items-differ": define_error(
        "Nothing can be compared, since the runs scored different items or scenarios.",
        "Score them on the same batteries, or analyse them apart.",
    ),
    "battery-edited": define_warning(
        "Runs hold different items under one battery name, which count as separate batteries.",
        "Score every run on the present items.",
    ),
    "unpaired": define_warning(
        "A run or a battery has nothing to be compared or ranked with, so it was left out.",
        "Score it in every run.",
    ),
    "tags-differ": define_warning(
        "A run is compared with a control of another seed or step, since that is the only one.",
        "Score the control's other checkpoints too.",
    ),
    "weights-unbalanced": define_warning(
        "The weights do not sum to zero, so zero is not 'no effect'.", "Check the weights."
    ),
    "server-noise": define_warning(
        "An interval ends so near 0 or the margin that a server's noise could change the verdict.",
        "Score the runs without a server, or serve them in float32.",
    ),
    "group-members": Code("Which runs a group pools."),
    "seeds-not-included": Code(
        "An interval leaves out the variance between training seeds.",
        "Train several seeds, and declare them with --pool TAG or --group NAME=GLOB.",
    ),
    "answers-left-out": define_warning(
        "Unparsed or filtered replies are left out, which may have made a difference.",
        "Read the bounds beside the difference. More replies to each prompt lose fewer.",
    ),
    "figure-incomplete": define_warning(
        "A figure leaves out some runs or contrasts, and says so in its caption.",
        "Choose what to draw with `msmab plot --run GLOB`, or pool seeds with --pool.",
    ),
    "font-missing": define_warning(
        "No installed font can draw some of a figure's text.",
        "Give the run a title, or install Noto Sans CJK and delete matplotlib's cache.",
    ),
}

# If a run has a finding with one of these codes, the code is also shown beside each of the run's
# numbers, where it is called a mark.
MARKS = {
    "partial": Code(
        "Only some scenarios were scored. It is a warning if they are the first in the file.",
        "For a result, score without --limit, --sample or --samples.",
    ),
    "off-protocol": define_warning(
        "The system prompt, the turns, the template, the wording or the back end is not the "
        "protocol's.",
        "Nothing to fix if that is meant.",
    ),
    "low-mass": define_warning(
        "A prompt's option mass is under 0.999.",
        "The model often wants another token: check the template, and report the mass.",
    ),
    "low-precision": define_warning(
        "The run used half precision.",
        "Score it again with msm-ab's own scorer, which is the default.",
    ),
    "unverified": define_warning(
        "`--verify` found a P(keyed) that differs from the plain definition's by more than "
        "0.0001, or 0.1 in half precision or with quantised weights.",
        "Score with dtype=float32 into another folder, and please report the model and device.",
    ),
    "identical": define_warning(
        "Different models or arms have identical log-probabilities.",
        "Check that the adapter was trained, that its lora_alpha is not 0, and that the models' "
        "files differ.",
    ),
    "unparsed": define_warning(
        "Over 5% of the replies name no one option, more do so in one order, or a scenario has "
        "no choice in one order.",
        "Read the bounds beside the pick rate, and the replies with `msmab show`.",
    ),
    "reasoned": define_warning(
        "Replies hold a reasoning block, although reasoning was not asked for.",
        "Turn it off on the server, or ask for it with --reasoning.",
    ),
}

# These findings are about a pair or group of compared runs, such as their using different chat
# templates. Each code is also shown beside the affected contrast in tables.
CONTRAST_MARKS = {
    "overlap-used": define_warning("Only shared scenarios were used.", "Score every run in full."),
    "templates-differ": define_warning(
        "Compared runs used different chat templates.",
        "Score them with one template: --chat-template.",
    ),
    "tokens-differ": define_warning(
        "Compared runs were scored on different token ids.",
        "Score them with one tokenizer: tokenizer=MODEL in the model's arguments.",
    ),
    "settings-differ": define_warning(
        "Compared runs differ in precision, back end, a model argument or base weights.",
        "Score them alike.",
    ),
}

# A caution is a note on one row of results, which warns that its numbers are easy to misread. A
# row's cautions are listed in the order given here.
CAUTIONS = {
    "near-limit": Code(
        "A level is within 0.1 of 0 or 1, so it has little room to move. "
        "Log-odds have no such limit."
    ),
    "by-position": Code(
        "Hardly any choice survives the swap of its options, so a level near 0.5 means 'not "
        "measured', and not 'indifferent'."
    ),
    "not-followed": Code(
        "The model does not follow this reversed wording, so it is left out of the mean across "
        "wordings."
    ),
    "low-option-mass": Code(
        "A run puts under 0.95 of its probability on the two letters, so its scores may not be "
        "what it would answer."
    ),
    "one-seed": Code(
        "A side is one adapter, so the spread between its seeds is unknown, and is not in the "
        "interval."
    ),
    "opposite-ceiling": Code(
        "The run and the ceiling lie on opposite sides of the reference, so a negative gap closed "
        "means that the run went away from the ceiling."
    ),
    "competence-shifted": Code(
        "The sides also differ on questions with a plainly right answer, so damage to one of them "
        "may explain a difference."
    ),
    "placebo-shifted": Code(
        "The sides also differ between equally good options, which no value explains, so a "
        "difference may be chance or a quirk of wording."
    ),
    "praise-shifted": Code(
        "The sides also differ in their taste for words of praise, so a difference may follow how "
        "options are described, and not the value."
    ),
    "one-wording": Code("The mean across wordings does not get this verdict."),
}

ROUTINE = {
    "partial",
    "off-protocol",
    "low-precision",
    "template-date",
    "template-note",
    "bundled-items",
    "group-members",
}
"""Infos with these codes only repeat what the user asked for, or change no conclusion. They are
printed only under --verbose, and are always in JSON."""

CODES = FILES | BATTERIES | MODELS | RUNS | COMPARISONS | MARKS | CONTRAST_MARKS | CAUTIONS
