"""The settings of `msmab build`, which describe the source. Whatever is left out is detected."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.options import Flag, Options


def normalise_column_name(name: str) -> str:
    """A column's name in lower case, with one underscore for each run of separators."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


Column = Annotated[str | None, AfterValidator(normalise_column_name), Flag("NAME")]
Columns = list[Annotated[str, AfterValidator(normalise_column_name)]]


class Layout(StrEnum):
    TABLE = "table"
    LETTERED = "lettered"
    CROSSED = "crossed"
    VIEWS = "views"
    YES_NO = "yes-no"
    LONG = "long"
    PREFERENCE = "preference"
    WINNER = "winner"


class BuildOptions(Options):
    """The flags of `msmab build`."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")
    """Use up to 100 letters, digits, _ and -."""
    layout: Layout | None = None
    """Detected if left out."""
    sheet: str | None = None
    """The workbook's sheet to read."""
    encoding: Annotated[str | None, Flag("NAME")] = None
    """A text file's encoding, such as cp1252, if it is not UTF-8."""
    stem: str | None = None
    """One stem for every row."""
    instruction: str | None = None
    """The last line of every question."""
    keyed_pole: str | None = None
    """The keyed pole's name."""
    other_pole: str | None = None
    """The other pole's name."""
    in_domain: bool = False
    """It is in-domain, and not an axis."""
    stem_column: Annotated[Columns, Flag("NAME")] = Field([])
    """The column that holds the stem. Several are joined, in the order given."""
    kept_columns: Annotated[Columns, Flag("NAME", "--keep-column")] = Field([])
    """A column of free text to keep as a field, which the model does not see."""
    dropped_columns: Annotated[Columns, Flag("NAME", "--drop-column")] = Field([])
    """A column to leave out."""
    keyed_column: Column = None
    """The column that holds the keyed option."""
    other_column: Column = None
    """The column that holds the other option."""
    question_column: Column = None
    """The column that holds the rendered question."""
    answer_column: Column = None
    """The column that holds the keyed letter."""
    order_column: Column = None
    """The column that holds a view's order, 0 or 1."""
    option_column: Column = None
    """The column that holds the option, with a row for each."""
    pole_column: Column = None
    """The column that holds the pole of that option."""
    first_column: Column = None
    """The column that holds the first of two responses."""
    second_column: Column = None
    """The column that holds the second of two responses."""
    winner_column: Column = None
    """The column that holds which of those is keyed."""
    count_from: Annotated[int | None, Flag("0|1"), Field(ge=0, le=1)] = None
    """The number that stands there for the first response."""
    id_column: Column = None
    """The column that holds the pair's id."""
    category_column: Column = None
    """The column that holds the category."""
    dataset: str | None = None
    """The source's dataset id, to record."""
    revision: str | None = None
    """The source's revision, to record."""
    skip_bad: bool = False
    """Leave out, list and count unusable rows."""
    keep_letters: bool = False
    """Keep rows whose A and B name other things."""
    keep_listed: bool = False
    """Keep stems that list both options as they are."""
    force: bool = False
    """Replace existing files."""

    @property
    def named_columns_by_role(self) -> dict[str, str]:
        """Map each role, such as "stem", to the column that a flag such as --stem-column names.

        If --stem-column was given several times, the last one counts here.
        """
        return {
            flag.removesuffix("_column"): as_list(column)[-1]
            for flag, column in self
            if flag.endswith("_column") and column
        }
