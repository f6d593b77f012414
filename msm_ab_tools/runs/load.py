"""Loading and checking the runs in results files, folders, study files and exports."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.battery.select import DEFAULT_SET
from msm_ab_tools.core.findings import (
    Finding,
    choose_exit_status,
    collect_errors,
    drop_repeated_findings,
    excerpt,
    finding,
    join_first_few,
    raise_on_error,
    refusal,
)
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.io.file_names import (
    TASK_PREFIXES,
    extract_time_stamp,
    is_export,
    is_listing_file,
    is_run_file,
    is_samples_file,
    is_study_file,
    is_written_by_msmab_run,
)
from msm_ab_tools.io.files import expand_user_path, require_path, walk_files
from msm_ab_tools.locations import PEERS_FILE
from msm_ab_tools.runs.assemble import assemble_study
from msm_ab_tools.runs.by_battery import downgrade_to_skipped_run_warning
from msm_ab_tools.runs.export.read import STUDY_DECLARATION_KEYS, read_export
from msm_ab_tools.runs.listings.folder import ResultsFolder
from msm_ab_tools.runs.listings.listing import Listing, read_listing
from msm_ab_tools.runs.listings.selection import select_study_file_results
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.storage.results_file import read_results
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.study_file import ARM_SECTIONS, StudyFile
from msm_ab_tools.runs.titles import report_unused_titles


class ObjectWithStudyProperty(Protocol):
    """Any object that has a `study`, such as the `Summary` that `score_model` returns."""

    @property
    def study(self) -> Study: ...


Result = str | Path | Study | StudyFile | ObjectWithStudyProperty
Paths = Result | Iterable[Result]


def load_runs(paths: Paths) -> Study:
    """Read and audit runs.

    Args:
        paths: a results file, a folder to search, a study file, an export, a `Study`, or a
            `Summary` from `score_model`; or several of these.

    Returns:
        The runs, each labelled once, with the findings of their audit.

    Raises:
        MsmAbError: if there is no run, or one fails its audit.
    """
    given = list(map(_convert_to_path_or_study, as_list(paths)))
    findings: list[Finding] = []
    declaring: list[Study] = []
    chosen: list[StoredResult] = []
    first: set[str] = set()
    # Results files and folders are pooled before any result is selected, since a listing in one
    # folder may replace results in another.
    loose: list[StoredResult] = []
    listings: list[Listing] = []
    for source in given:
        with collect_errors(findings):
            if isinstance(item := _read_study_file_or_export(source), Study):
                findings += item.findings_about_input_files
                chosen += item.stored
                declaring.append(item)
            else:
                results, more_listings = _read_results_and_listings(_find_run_files(item), findings)
                loose += results
                listings += more_listings
        if len(given) > 1:
            first = first or {result.id for result in chosen + loose}
        elif declaring:
            first = set(declaring[0].first_ids)
    study = assemble_study(
        [
            *chosen,
            *_select_current_results_and_report_replaced(ResultsFolder(loose, listings), findings),
        ],
        first,
    )
    findings = drop_repeated_findings(findings + study.findings)
    sources = [item for item in given if isinstance(item, Path)]
    if not study.runs and not choose_exit_status(findings):
        message = f"there is no msm_ab run in {join_first_few(sources)}"
        findings.append(finding("nothing-to-check", message))
    raise_on_error(findings)
    study = replace(
        study,
        sources=sources,
        contrasts={name: one for item in declaring for name, one in item.contrasts.items()},
        titles={name: title for item in declaring for name, title in item.titles.items()},
        listed_arms=[arm for item in declaring for arm in item.listed_arms],
        excluded=[text for item in declaring for text in item.excluded],
        first_ids=first,
        title=next((item.title for item in declaring if item.title), None),
        question=next((item.question for item in declaring if item.question), None),
    )
    return replace(study, findings=[*findings, *report_unused_titles(study)])


def load_study_if_needed(results: Paths) -> Study:
    return results if isinstance(results, Study) else load_runs(results)


def load_runs_with_peers(results: Paths) -> Study:
    """The user's runs, if there are any, and the open models' scores that ship with msm-ab."""
    if not results:
        return load_runs(_read_peers({DEFAULT_SET}))
    study = load_study_if_needed(results)
    batteries = (result.battery for run in study.runs for result in run.every_result)
    sets = {one.set for one in batteries if one.kind == "axis"} & SHIPPED_SHA256.keys()
    joined = load_runs([study, _read_peers(sets or {DEFAULT_SET})])
    for run in joined.runs:
        run.is_given_first = run.every_result[0].stored.id in study.first_ids
    return replace(joined, sources=study.sources, first_ids=study.first_ids)


def _read_peers(sets: Collection[str]) -> Study:
    """The peers' results on these sets, and on the cheese grids, which every set has."""
    results = [
        _mark_as_peer(result)
        for result in read_export(PEERS_FILE).stored
        if result.record.battery.set in sets or result.record.battery.is_grid
    ]
    return Study([], [], stored=results)


def _mark_as_peer(result: StoredResult) -> StoredResult:
    model = replace(result.record.model, name=f"{result.record.model.name} (peer)")
    return replace(result, record=replace(result.record, model=model), is_peer=True)


def _convert_to_path_or_study(item: object) -> Path | Study | StudyFile:
    if isinstance(item, str | os.PathLike):
        return expand_user_path(item)
    if isinstance(study := getattr(item, "study", item), Study | StudyFile):
        return study
    fix = "Give paths, a Study from load_runs, or what score_model returned."
    raise refusal("bad-option", f"{excerpt(item)} holds no runs", fix=fix)


def _read_study_file_or_export(source: Path | Study | StudyFile) -> Path | Study:
    """Read a study file or an export into a `Study` that has stored results but no runs yet.

    Any other path, or a `Study`, is returned as it is.
    """
    if isinstance(source, Path) and is_export(source):
        return read_export(source)
    file = StudyFile.read(source) if isinstance(source, Path) and is_study_file(source) else source
    if not isinstance(file, StudyFile):
        return file
    if not file.output.is_dir():
        message = f"there are no runs in {file.output}"
        raise file.yaml.make_error_at(["output"], message, "Run `msmab run` on it first.")
    config, findings = file.config, list[Finding]()
    folder = ResultsFolder(*_read_results_and_listings(_find_run_files(file.output), findings))
    sections = (key for key in file.yaml.content if key in ("personas", *ARM_SECTIONS))
    return Study(
        runs=[],
        findings=findings,
        stored=select_study_file_results(file, folder, findings),
        listed_arms=[name for section in sections for name in getattr(config, section)],
        excluded=config.excluded_tag_values,
        **{name: getattr(config, name) for name in STUDY_DECLARATION_KEYS},
    )


def _select_current_results_and_report_replaced(
    folder: ResultsFolder, findings: list[Finding]
) -> list[StoredResult]:
    current = folder.select_current_results()
    ids = {result.id for result in current}
    replaced = (result for result in folder.results if result.id not in ids)
    findings += drop_repeated_findings(
        finding("run-superseded", "a result in it was replaced", result.path) for result in replaced
    )
    folder.warn_of_changed_input_files(folder.listings, findings)
    return current


def _find_run_files(path: Path) -> list[Path]:
    require_path(path)
    if not path.is_dir():
        return [path]
    files = [file for file in walk_files(path) if is_run_file(file)]
    if not files:
        fix = "Give the --output_path of `lm_eval`, or the --output of `msmab run`."
        message = "there is no results_*.json in this folder"
        raise refusal("nothing-to-check", message, path, fix=fix)
    return files


def audit_files(files: Sequence[Path]) -> Study:
    """Audit results files, and those of any samples files. Errors are gathered, not raised."""
    findings: list[Finding] = []
    study = assemble_study(
        _select_current_results_and_report_replaced(
            ResultsFolder(*_read_results_and_listings(files, findings)), findings
        )
    )
    return replace(study, findings=findings + study.findings)


def _read_results_and_listings(
    files: Sequence[Path], findings: list[Finding]
) -> tuple[list[StoredResult], list[Listing]]:
    results: list[StoredResult] = []
    listings: list[Listing] = []
    for path in _find_results_files(files, findings):
        errors: list[Finding] = []
        with collect_errors(errors):
            if is_listing_file(path):
                listings.append(read_listing(path))
                continue
            found = read_export(path).stored if is_export(path) else read_results(path)
            results += found
            if not found:
                findings.append(finding("input-skipped", "it holds no msm_ab task", path))
        for error in errors:
            # An unparsable results file from `msmab run` gives a warning and not an error, since a
            # crash or a bad copy can damage one.
            is_damaged = error.code == "file-unparsable" and is_written_by_msmab_run(path)
            findings.append(downgrade_to_skipped_run_warning(error) if is_damaged else error)
    return results, listings


def _find_results_files(files: Sequence[Path], findings: list[Finding]) -> list[Path]:
    results = {path.resolve(): path for path in files if not is_samples_file(path)}
    stamps = {(real.parent, extract_time_stamp(path)) for real, path in results.items()}
    for samples in filter(is_samples_file, files):
        stamp = extract_time_stamp(samples)
        if (samples.resolve().parent, stamp) in stamps:
            continue
        beside = list(samples.parent.glob(f"*_{stamp}.json"))
        results |= {path.resolve(): path for path in beside}
        if not beside and samples.name.removeprefix("samples_").startswith(TASK_PREFIXES):
            fix = "Restore the results file with the same time stamp, or remove the samples."
            findings.append(
                finding(
                    "input-skipped", "it has no results file", samples, fix=fix, severity="warning"
                )
            )
    return [results[real] for real in sorted(results)]
