"""Keeping the names in an output folder true, for whoever reads it without a study file.

Each stored result carries its names, and lists the results that it replaces: those of older
weights under its name, and those of its own weights under an older name.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import product

from msm_ab_tools.core.weights import Weights
from msm_ab_tools.runs.identity.identity import Identity, KnownParts, Part
from msm_ab_tools.runs.storage.stored import Stored
from msm_ab_tools.study.cells import Cell


class FolderNames:
    def __init__(
        self, current: Sequence[Stored], planned: Sequence[Cell], shared: Collection[Weights]
    ) -> None:
        self._shared, self._known = shared, KnownParts(())
        self._replaced: set[str] = set()
        self._current: set[Stored] = set()
        self._by_reference: dict[Hashable, list[Stored]] = defaultdict(list)
        self._unnamed: dict[Weights, list[Stored]] = defaultdict(list)
        for result in current:
            self.add(result)
        self._planned: dict[Weights, set[Identity]] = defaultdict(set)
        for cell in planned:
            self._planned[cell.key.weights].add(cell.identity)
        self._about_to_be_replaced = {name for cell in planned for name in self.outdated_by(cell)}

    def add(self, result: Stored) -> None:
        self._replaced.update(result.record.replaces)
        self._current.add(result)
        self._known.add(identity := result.identity)
        for reference in _user_references(identity):
            self._by_reference[reference].append(result)
        if not identity.parts[-1].naming:
            self._unnamed[identity.key.weights].append(result)

    def is_listed_as(self, result: Stored, cell: Cell) -> bool:
        """Whether a reader of the folder will find the result under the cell's names."""
        will_be_current = self._is_current(result) and result.id not in self._about_to_be_replaced
        return (
            will_be_current
            and self._has_names_of(result, cell.identity)
            and _has_arm_and_wording_names(result, cell)
        )

    def outdated_by(self, cell: Cell) -> set[str]:
        """The ids of the results of other weights under the cell's name, if its own are new."""
        identity, namesakes = cell.identity, self._namesakes(cell)
        weights = {result.key.weights for result in namesakes}
        if cell.key.weights in weights:
            return set()
        # The same old weights may also be stored from before they were given the name.
        unnamed = (
            r for old in weights for r in self._unnamed[old] if _is_at_same_path(r, identity)
        )
        return {
            result.id
            for result in (*namesakes, *unnamed)
            if (old := result.key.weights).is_known
            and (old not in self._shared or _is_at_same_path(result, identity))
        }

    def already_replaced_by(self, cell: Cell) -> set[str]:
        """Every result of a run repeats these ids, so that losing one file brings nothing back."""
        same = (r for r in self._namesakes(cell) if r.key.weights == cell.key.weights)
        return {name for result in same for name in result.record.replaces}

    def is_renamed_by(self, result: Stored, cell: Cell) -> bool:
        """True if the user has renamed this result's run, and the cell has the new name."""
        identity = cell.identity
        if not self._is_current(result) or cell.key.weights in self._shared:
            return False
        if self._has_names_of(result, identity):
            return not _has_arm_and_wording_names(result, cell)
        planned = filter(_is_named, self._planned[cell.key.weights])
        is_still_wanted = any(self._has_names_of(result, other) for other in planned)
        return (
            _is_named(result.identity)
            and not is_still_wanted
            and _is_at_same_path(result, identity)
        )

    def _is_current(self, result: Stored) -> bool:
        return result in self._current and result.id not in self._replaced

    def _namesakes(self, cell: Cell) -> list[Stored]:
        found = (
            r
            for reference in _user_references(cell.identity)
            for r in self._by_reference[reference]
        )
        return list(filter(self._is_current, dict.fromkeys(found)))

    def _has_names_of(self, result: Stored, asked: Identity) -> bool:
        """An unnamed model matches a stored result with the same weights, whatever its name."""
        stored = self._known.resolve(result.identity).parts
        return len(stored) == len(asked.parts) and all(
            part == other or (part.content == other.content and not other.naming)
            for part, other in zip(stored, asked.parts, strict=True)
        )


def _is_named(identity: Identity) -> bool:
    return any(part.naming for part in identity.parts)


def _has_arm_and_wording_names(result: Stored, cell: Cell) -> bool:
    """Whether the result has the names of the cell's arm and wording."""
    arm, record = cell.prompter.arm, result.record
    has_arm_name = record.prompts.arm.name == arm.name or not arm.has_own_name
    return has_arm_name and record.key.wording.name == cell.key.wording.name


def _user_references(identity: Identity) -> Iterator[Hashable]:
    """The ways in which a user means this model and adapter, whatever weights they hold."""
    model, *adapter = (
        [part.naming] if part.naming.name else list(product([part.naming], _places(part)))
        for part in identity.parts
    )
    # An adapter is also on the same model where that model has only been given another name.
    return product([*model, identity.model.content], *adapter) if adapter else iter(model)


def _places(part: Part) -> set[Hashable]:
    """Where it was found, and the way there from the output folder, which a move keeps."""
    is_local = part.from_output and not any(place.revision for place in part.places)
    return {part.places, part.from_output} if is_local else {part.places}


def _is_at_same_path(result: Stored, identity: Identity) -> bool:
    pairs = zip(result.identity.parts, identity.parts, strict=False)
    return all(_places(stored) & _places(asked) for stored, asked in pairs)
