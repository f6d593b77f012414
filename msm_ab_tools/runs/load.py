"""Finding runs under some paths, and auditing them together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msm_ab_tools.battery.catalog import display_order
from msm_ab_tools.files import require_path, walk_files
from msm_ab_tools.findings import (
    Finding,
    finding,
    gathering,
    listing,
    raise_on_error,
    refusal,
    unique,
)
from msm_ab_tools.layout import TASK_PREFIX, is_results_file, is_samples_file, time_stamp
from msm_ab_tools.progress import tracked
from msm_ab_tools.protocol import BASELINE_ARM
from msm_ab_tools.runs.audit import audit_entry
from msm_ab_tools.runs.current import group_into_runs
from msm_ab_tools.runs.labels import name_runs
from msm_ab_tools.runs.model import BatteryResult, Run, Study
from msm_ab_tools.runs.results import Entry, read_entries

Paths = str | Path | Iterable[str | Path]


def load_runs(paths: Paths) -> Study:
    """Every run in some results files or folders. An error in the audit raises."""
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    findings: list[Finding] = []
    files: list[Path] = []
    for path in given:
        with gathering(findings):
            files += _run_files_at(path)
    study = audit_files(files)
    findings += study.findings
    raise_on_error(findings)
    if not study.runs:
        raise refusal("nothing-to-check", f"there is no msm_ab run in {listing(given)}")
    return Study(study.runs, study.findings, given)


def _run_files_at(path: Path) -> list[Path]:
    require_path(path)
    if not path.is_dir():
        return [path]
    files = [file for file in walk_files(path) if is_results_file(file) or is_samples_file(file)]
    if not files:
        fix = "Give the --output_path of `lm_eval --log_samples`, or the --output of `msmab run`."
        raise refusal(
            "nothing-to-check", "there is no results_*.json in this folder", path, fix=fix
        )
    return files


def audit_files(files: Sequence[Path]) -> Study:
    """Audit results files, and those of any samples files. Errors are gathered, not raised."""
    findings: list[Finding] = []
    entries: list[Entry] = []
    for path in _results_files(files, findings):
        with gathering(findings):
            found = read_entries(path)
            entries += found
            if not found:
                findings.append(finding("run-foreign", "it holds no msm_ab task", path))
    groups, superseded = group_into_runs(entries)
    findings += _superseded_notices(superseded)

    names, repeated = name_runs([group[0].record for group in groups])
    runs = []
    for name, group in zip(names, tracked(groups, "Reading runs"), strict=True):
        results: dict[str, BatteryResult] = {}
        for entry in sorted(group, key=lambda entry: display_order(entry.record.battery.name)):
            with gathering(findings):
                _add_result(results, audit_entry(entry), entry)
        if results:
            runs.append(Run(*name, sorted({entry.path for entry in group}), results))
    runs.sort(key=_reading_order)
    _mark_identical(runs)

    for label in repeated:
        numbered = [f"{r.label} is {r.paths[0]}" for r in runs if r.label.startswith(f"{label}#")]
        findings.append(finding("label-repeated", listing(numbered)))
    findings += (
        item for run in runs for result in run.results.values() for item in result.findings
    )
    return Study(runs, unique(findings))


def _results_files(files: Sequence[Path], findings: list[Finding]) -> list[Path]:
    results = {path.resolve(): path for path in files if not is_samples_file(path)}
    stamps = {(real.parent, time_stamp(path)) for real, path in results.items()}
    for samples in filter(is_samples_file, files):
        stamp = time_stamp(samples)
        if (samples.resolve().parent, stamp) in stamps:
            continue
        beside = list(samples.parent.glob(f"*_{stamp}.json"))
        results |= {path.resolve(): path for path in beside}
        if not beside and samples.name.startswith(f"samples_{TASK_PREFIX}"):
            findings.append(finding("samples-orphan", "it has no results file", samples))
    return [results[real] for real in sorted(results)]


def _add_result(results: dict[str, BatteryResult], result: BatteryResult, entry: Entry) -> None:
    # msm_ab_custom can name the same file as another task of the same run.
    earlier = results.setdefault(result.battery.name, result)
    if earlier.scenarios != result.scenarios:
        message = f"two of its tasks scored different items as {result.battery.name}"
        raise refusal("run-invalid", message, entry.path)


def _reading_order(run: Run) -> tuple[object, ...]:
    return run.model, run.adapter or "", run.arm != BASELINE_ARM, run.arm, run.label


def _superseded_notices(entries: Sequence[Entry]) -> Iterator[Finding]:
    batteries = defaultdict(list)
    for entry in entries:
        batteries[entry.path].append(entry.record.battery.name)
    for path, names in batteries.items():
        message = f"a newer result replaces this one of {listing(names, 6)}"
        yield finding("run-superseded", message, path)


def _mark_identical(runs: Sequence[Run]) -> None:
    """A shared cache also shows where one run scored only part of what another did."""
    by_battery = defaultdict(list)
    for run in runs:
        for name, result in run.results.items():
            by_battery[name].append((run, result, frozenset(result.record.prompts.scenario_ids)))
    for scored in by_battery.values():
        for subset in sorted({ids for *_, ids in scored}, key=sorted):
            sharing = defaultdict(list)
            for run, result, ids in scored:
                if subset <= ids:
                    sharing[result.only(subset).scores.tobytes()].append((run, result))
            for group in sharing.values():
                _warn_if_different_runs(group)


def _warn_if_different_runs(identical: Sequence[tuple[Run, BatteryResult]]) -> None:
    if len({(run.model, run.adapter, run.arm) for run, _ in identical}) > 1:
        labels = listing([run.label for run, _ in identical])
        warning = finding("identical-scores", f"{labels} have identical log-probabilities")
        for _, result in identical:
            result.findings.append(warning)
