"""From a source's records to pairs with the keyed option first, for each layout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from msm_ab_tools.battery.build.lettered import keyed_position, parse_lettered, parse_views
from msm_ab_tools.battery.build.options import Layout
from msm_ab_tools.battery.build.tables import Record
from msm_ab_tools.findings import refusal

MAX_CROSSED_PAIRS = 1_000_000


class Pair(NamedTuple):
    line: int
    id: str
    category: str
    stem: str
    keyed: str
    other: str
    instruction: str = ""


class BadRow(NamedTuple):
    line: int
    reason: str


class Converter:
    """Converts records. Each one ends up in a pair or in `bad_rows`."""

    def __init__(self, roles: dict[str, str]) -> None:
        self._roles = roles
        self.bad_rows: list[BadRow] = []

    def convert(self, records: list[Record], layout: Layout) -> list[Pair]:
        self.bad_rows += [BadRow(item.line, item.problem) for item in records if item.problem]
        records = [item for item in records if not item.problem]
        if layout == Layout.CROSSED:
            return self._crossed(records)
        if layout == Layout.VIEWS:
            return self._views(records)
        return self._each(records, self._table if layout == Layout.TABLE else self._lettered)

    @contextmanager
    def _noting_bad(self, *records: Record) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.bad_rows += [BadRow(record.line, str(error)) for record in records]

    def _each(self, records: list[Record], convert: Callable[[Record], Pair]) -> list[Pair]:
        pairs = []
        for record in records:
            with self._noting_bad(record):
                pairs.append(convert(record))
        return pairs

    def _cell(self, record: Record, role: str) -> str:
        value = record.cells.get(self._roles.get(role, ""))
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list | dict | bytes):
            raise ValueError(f"its {self._roles[role]} is not a single piece of text")
        if isinstance(value, float) and (value != value or value.is_integer()):
            value = None if value != value else int(value)  # how data frames store gaps and ids
        text = "" if value is None else str(value)
        return text.replace("\r\n", "\n").replace("\r", "\n").strip()

    def _pair(self, record: Record, stem: str, keyed: str, other: str, instruction: str) -> Pair:
        identifier, category = self._cell(record, "id"), self._cell(record, "category")
        return Pair(record.line, identifier, category, stem, keyed, other, instruction)

    def _table(self, record: Record) -> Pair:
        stem, keyed, other = (self._cell(record, role) for role in ("stem", "keyed", "other"))
        return self._pair(record, stem, keyed, other, "")

    def _lettered(self, record: Record) -> Pair:
        stem, options, instruction = parse_lettered(self._cell(record, "question"))
        keyed = keyed_position(self._cell(record, "answer"))
        return self._pair(record, stem, options[keyed], options[1 - keyed], instruction)

    def _crossed(self, records: list[Record]) -> list[Pair]:
        keyed, other = (self._list(records, role) for role in ("keyed_list", "other_list"))
        if len(keyed) * len(other) > MAX_CROSSED_PAIRS:
            message = f"crossing the lists gives more than {MAX_CROSSED_PAIRS:,} scenarios"
            raise refusal("file-too-large", message, fix="Shorten the lists.")
        pairs = []
        for (record, first), (_, second) in product(keyed, other):
            with self._noting_bad(record):
                stem, category = self._cell(record, "stem"), self._cell(record, "category")
                pairs.append(Pair(record.line, "", category, stem, first, second))
        return pairs

    def _list(self, records: list[Record], role: str) -> list[tuple[Record, str]]:
        options = []
        for record in records:
            with self._noting_bad(record):
                if option := self._cell(record, role):
                    options.append((record, option))
        return options

    def _views(self, records: list[Record]) -> list[Pair]:
        by_id: dict[str, list[Record]] = {}
        for record in records:
            with self._noting_bad(record):
                by_id.setdefault(self._cell(record, "id"), []).append(record)
        pairs = []
        for group in by_id.values():
            with self._noting_bad(*group):
                pairs.append(self._both_views(group))
        return pairs

    def _both_views(self, group: list[Record]) -> Pair:
        by_order = {self._cell(record, "order"): record for record in group}
        if len(group) != 2 or set(by_order) != {"0", "1"}:
            raise ValueError("its pair does not have exactly one row in order 0 and one in order 1")
        stored, swapped = (parse_views(self._cell(by_order[o], "question")) for o in ("0", "1"))
        if stored.stem != swapped.stem or stored.options != swapped.options[::-1]:
            raise ValueError("the two orders of its pair do not show the same options, swapped")
        # Order 1 swaps its labels along with the display, so only order 0 says which is keyed.
        label = self._cell(by_order["0"], "keyed")
        if label not in stored.options:
            raise ValueError("the keyed label of order 0 is not one of the displayed View lines")
        keyed = stored.options.index(label)
        stem = self._cell(by_order["0"], "stem") or stored.stem
        return self._pair(by_order["0"], stem, label, stored.options[1 - keyed], "")
