"""Which results make up one run, and which ones `msmab run` has since replaced."""

from collections import defaultdict
from collections.abc import Iterable

from msm_ab_tools.runs.results import Entry


def group_into_runs(entries: Iterable[Entry]) -> tuple[list[list[Entry]], list[Entry]]:
    """The entries of each run, oldest run first; and the entries that were superseded.

    A results file from `lm_eval` is one run. `msmab run` adds a file whenever something is
    missing, so its files are joined by model, adapter and arm, and the newest of each counts.
    """
    ordered = sorted(entries, key=lambda entry: (entry.date, str(entry.path.resolve())))
    # New weights outdate every arm, or a comparison of arms would mix two adapters.
    newest_weights = {_subject(entry): entry.record.model.weights_id for entry in ordered}
    runs: dict[object, dict[str, Entry]] = defaultdict(dict)
    superseded = []
    for entry in ordered:
        record = entry.record
        if record.model.subject_id is None:
            runs[entry.path][entry.task] = entry
        elif record.model.weights_id != newest_weights[_subject(entry)]:
            superseded.append(entry)
        else:
            run = runs[_subject(entry), record.prompts.system]
            if record.battery.name in run:
                superseded.append(run[record.battery.name])
            run[record.battery.name] = entry
    return [list(run.values()) for run in runs.values()], superseded


def _subject(entry: Entry) -> object:
    # A cell is OUTPUT/subject/cell/results.json. Sweeps into other folders never replace it.
    return entry.path.resolve().parent.parent, entry.record.model.subject_id
