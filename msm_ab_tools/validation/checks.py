"""`msmab-validate`: batteries, tokenizers and runs, with every finding gathered in one pass."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from msm_ab_tools.battery.catalog import make_display_sort_key, parse_battery_name
from msm_ab_tools.battery.lint import lint_battery, read_value_words
from msm_ab_tools.battery.model import Battery
from msm_ab_tools.battery.provenance import parse_provenance_file_name
from msm_ab_tools.battery.read import inspect_battery
from msm_ab_tools.battery.select import find_battery_files, find_named_set
from msm_ab_tools.core.findings import (
    Finding,
    choose_exit_status,
    collect_errors,
    drop_repeated_findings,
    finding,
    refusal,
)
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.io.arms import Conversation, make_arms_from_arguments
from msm_ab_tools.io.file_names import is_battery_file, is_export, is_run_file
from msm_ab_tools.io.files import expand_user_path, require_path, walk_files
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.io.wordings import WordingChoice, select_wordings
from msm_ab_tools.prompt.boundary import TokenBoundaryReport, check_token_boundary
from msm_ab_tools.validation.figures import Audit, CorpusCheck

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Run

Paths = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class CheckedBatteryOrRun:
    kind: str
    """What was checked: either "battery" or "run"."""
    name: str
    path: str
    scenarios: int
    battery_set: str


@dataclass
class Validation:
    """What `validate` found.

    Attributes:
        findings: Every error, warning and notice.
        checked: The batteries and runs that were read.
        tokenizers: How prompts end, for each tokenizer, arm and wording that passed.
        audit: The audit's figures, if it was asked for.
        corpus: What the batteries share with the corpus, if one was given.
    """

    findings: list[Finding] = field(default_factory=list)
    checked: list[CheckedBatteryOrRun] = field(default_factory=list)
    tokenizers: list[TokenBoundaryReport] = field(default_factory=list)
    audit: Audit | None = None
    corpus: CorpusCheck | None = None

    @property
    def passed(self) -> bool:
        return choose_exit_status(self.findings) == 0


def validate(
    paths: Paths,
    *,
    tokenizers: Sequence[str] = (),
    personas: Sequence[str] = (),
    chat_template: str | None = None,
    value_words: Path | None = None,
    trust_remote_code: bool = False,
    systems: Mapping[str, str] | None = None,
    wordings: WordingChoice = None,
    audit: bool = False,
    conversations: Mapping[str, Conversation] | None = None,
    corpus: Paths = (),
) -> Validation:
    """Check battery files, folders of them and harness output. Findings are returned.

    Args:
        paths: Batteries, folders, results files, or the name of a set, such as balanced.
        tokenizers: Hub ids or folders, with each of which every prompt is checked.
        personas: Also check the arm "You are X." for each.
        chat_template: A template file, another model, or "plain".
        value_words: A file of words to use in place of the default list.
        trust_remote_code: Let a tokenizer run its own code.
        systems: Further arms to check, as a system prompt for each name.
        wordings: Further wordings to check: "all", names, or a file.
        audit: Also look for what, other than the value, could produce a score.
        conversations: Further arms to check, as a JSON file or a list of messages for each name.
        corpus: Training text to look for the batteries' items in: files, or folders of them.
    """
    arms = make_arms_from_arguments(personas, systems, conversations)
    battery_files, run_files, findings = _find_battery_and_run_files(paths)
    result = Validation(findings)
    batteries = _check_batteries(battery_files, read_value_words(value_words), result)
    runs = _check_runs(run_files, result) if run_files else []
    for flag, given in (
        ("--tokenizer", tokenizers),
        ("--corpus", corpus := _list_distinct_paths(corpus)),
    ):
        if given and not battery_files:
            fix = "Add a battery or a folder of them to the paths."
            findings.append(finding("bad-option", f"{flag} has no battery to check", fix=fix))

    loaded = {}
    for source in tokenizers if batteries else ():
        from msm_ab_tools.models.loading import load_encoder
        from msm_ab_tools.models.prompting import choose_template
        from msm_ab_tools.models.spec import LoadArguments
        from msm_ab_tools.prompt.prompts import Prompter

        with collect_errors(findings):
            arguments = LoadArguments({"trust_remote_code": trust_remote_code})
            encoder = load_encoder(source, arguments)
            template = choose_template(encoder.tokenizer, chat_template, arguments.access)
            for arm, wording in product(arms, select_wordings(wordings)):
                with collect_errors(findings):
                    prompter = Prompter(encoder, template, arm, wording)
                    result.tokenizers += check_token_boundary(source, prompter, batteries, findings)
            loaded[source] = encoder.tokenizer
    if batteries and not tokenizers:
        findings.append(
            finding("not-checked", "no token boundary was checked", fix="Add --tokenizer MODEL.")
        )

    if audit:
        from msm_ab_tools.validation.audit.auditor import run_audit

        result.audit, advice = run_audit(batteries, runs, loaded)
        findings += advice
    if corpus and batteries:
        from msm_ab_tools.validation.corpus.check import check_corpus

        result.corpus, advice = check_corpus(corpus, batteries)
        findings += advice
    if not result.checked and result.passed:
        findings.append(finding("nothing-to-check", "no battery and no run was checked"))
    result.findings = drop_repeated_findings(findings)
    return result


def _list_distinct_paths(given: Paths) -> list[Path]:
    return list(dict.fromkeys(map(expand_user_path, as_list(given))))


def _find_battery_and_run_files(paths: Paths) -> tuple[list[Path], list[Path], list[Finding]]:
    """Find the battery files and run files at the paths. A provenance file selects its battery."""
    batteries: list[Path] = []
    runs: list[Path] = []
    findings: list[Finding] = []
    for path in _list_distinct_paths(paths):
        found_before = len(batteries + runs), len(findings)
        with collect_errors(findings):
            if not path.exists() and (named := find_named_set(str(path))):
                batteries += find_battery_files(named).values()
                continue
            require_path(path)
            for file in walk_files(path) if path.is_dir() and not is_export(path) else [path]:
                if name := parse_provenance_file_name(file):
                    beside = filter(is_battery_file, file.parent.iterdir())
                    batteries += (
                        owners := [one for one in beside if parse_battery_name(one) == name]
                    )
                    if not owners:
                        message = f"no battery {name} is here"
                        fix = "Restore the battery, or remove the record."
                        findings.append(finding("provenance-invalid", message, file, fix=fix))
                elif is_run_file(file) or is_export(path):
                    runs.append(file)
                elif file == path or is_battery_file(file, below=path):
                    batteries.append(file)
            if found_before == (len(batteries + runs), len(findings)):
                raise refusal("nothing-to-check", "the folder holds no battery and no run", path)
    return batteries, runs, findings


def _check_batteries(
    paths: list[Path], value_words: list[str], result: Validation
) -> list[Battery]:
    distinct = {path.resolve(): path for path in paths}.values()
    in_order = sorted(
        distinct, key=lambda path: (make_display_sort_key(parse_battery_name(path)), path)
    )
    batteries = []
    for path in show_progress(in_order, "Checking batteries"):
        with collect_errors(result.findings):
            batteries.append(battery := inspect_battery(path))
            result.findings += battery.findings + lint_battery(battery, value_words)
            info = battery.info
            result.checked.append(
                CheckedBatteryOrRun("battery", info.name, str(path), info.size, info.set)
            )
    return batteries


def _check_runs(paths: list[Path], result: Validation) -> "list[Run]":
    from msm_ab_tools.runs.load import audit_files

    study = audit_files(paths)
    result.findings += study.findings
    for run in study.runs:
        batteries = (run.results or run.answers).values()
        scenarios = sum(len(scored.scenarios) for scored in batteries)
        sets = ", ".join(sorted({scored.battery.set for scored in batteries}))
        result.checked.append(
            CheckedBatteryOrRun("run", run.label, str(run.paths[-1]), scenarios, sets)
        )
    return study.runs
