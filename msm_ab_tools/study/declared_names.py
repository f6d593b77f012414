"""Checking, before anything is scored, that a study's declared contrasts name runs that it has."""

import re
from collections.abc import Sequence

from msm_ab_tools.core.findings import join_first_few
from msm_ab_tools.core.naming import convert_pattern_to_regex
from msm_ab_tools.harness.records import make_record
from msm_ab_tools.runs.identity.labels import label_runs
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.runs.study_file import StudyFile
from msm_ab_tools.study.cells import Cell
from msm_ab_tools.study.plan import PlannedRun


def check_run_names_in_contrasts(file: StudyFile, planned_runs: Sequence[PlannedRun]) -> None:
    """Refuse a contrast in the study file that names a run or an arm that the study lacks.

    Tag values are not checked, since a step may be trained later, or a seed on another machine.
    """
    runs = label_runs(
        [_make_placeholder_result(planned_run.cells[0]) for planned_run in planned_runs]
    )
    arms = sorted({run.arm for run in runs})
    names = {name for run in runs for name in run.names_a_user_may_type}
    # A contrast may name a checkpoint that is deleted or not yet trained, so the last part of each
    # pattern, such as checkpoint-{step}, is accepted too.
    names |= {run.name.family.rpartition("/")[2] for run in runs}
    for title, contrast in file.config.contrasts.items():
        # A name may be followed by tags in brackets, and by an arm.
        known = "|".join(convert_pattern_to_regex(name) for name in (*names, *contrast.groups))
        label = re.compile(rf"({known})(\[.*\])?(@({'|'.join(map(re.escape, arms))}))?")
        unknown = [name for name in contrast.run_names if not label.fullmatch(name)]
        if unknown := unknown + [arm for arm in contrast.arms if arm not in arms]:
            families = sorted({run.name.family for run in runs})
            fix = (
                f"Its runs are {join_first_few(families, 30)}, in the arms "
                f"{join_first_few(arms, 30)}."
            )
            message = f"the study has no run or arm called {join_first_few(unknown)}"
            raise file.yaml.make_error_at(["contrasts", title], message, fix)


def _make_placeholder_result(cell: Cell) -> StoredResult:
    """A result with the cell's record and no samples, so that its run can be labelled early."""
    asked = cell.batteries[0]
    record = make_record(asked.battery, cell.info, cell.key, cell.prompter, asked.prompts, None, ())
    return StoredResult("", record, 0)
