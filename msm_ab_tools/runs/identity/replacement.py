"""Which of a folder's results are current, and which have been replaced by later ones."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from msm_ab_tools.core.weights import UNKNOWN, Weights
from msm_ab_tools.io.file_names import is_in_cell
from msm_ab_tools.runs.storage.stored import Stored, oldest_first
from msm_ab_tools.runs.storage.upgrade import complete_keys


def split_replaced(
    results: Sequence[Stored], known_weights: Iterable[Weights] = ()
) -> tuple[list[Stored], list[Stored]]:
    """The current results and the replaced ones, each oldest first.

    `msmab run` lists in each result those that it replaces, so a wrong clock changes nothing there.
    """
    results = oldest_first(complete_keys(results, known_weights))
    replaced = {old for result in results for old in result.record.replaces}
    slots = {result: slot for result in results if (slot := result.slot or _step_slot(result))}
    latest = {slot: result.key.weights for result, slot in slots.items()}
    replaced.update(r.id for r, slot in slots.items() if r.key.weights != latest[slot])
    return [r for r in results if r.id not in replaced], [r for r in results if r.id in replaced]


def _step_slot(result: Stored) -> Hashable:
    """A training step is scored again when training resumes from an earlier checkpoint.

    A model in memory has no hash, so its name and step are all that the two results share.
    """
    naming, path = result.identity.parts[-1].naming, result.path
    is_named_step = naming.name and "step" in naming.tags
    if is_named_step and not result.key.weights.is_known and path and is_in_cell(path):
        output = path.resolve().parent.parent.parent
        asked = replace(result.key, weights=UNKNOWN), result.record.battery, result.scenario_ids
        return output, result.identity.model.places, naming, asked
    return None
