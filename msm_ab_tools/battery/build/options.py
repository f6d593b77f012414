"""What a user can say about a source. Whatever is left out is detected."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from msm_ab_tools.core.options import Flag, Options

Name = Annotated[str | None, Flag("NAME")]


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
    encoding: Name = None
    """A text file's encoding, such as cp1251."""
    stem: str | None = None
    """One stem for every row."""
    instruction: str | None = None
    """The last line of every question."""
    keyed_pole: str | None = None
    """The keyed pole's name."""
    other_pole: str | None = None
    """The other pole's name."""
    in_domain: bool = False
    """It is a manipulation check, not an axis."""
    stem_column: Name = None
    """The column that holds the stem."""
    keyed_column: Name = None
    """The column that holds the keyed option."""
    other_column: Name = None
    """The column that holds the other option."""
    question_column: Name = None
    """The column that holds the rendered question."""
    answer_column: Name = None
    """The column that holds the keyed letter."""
    order_column: Name = None
    """The column that holds a view's order, 0 or 1."""
    option_column: Name = None
    """The column that holds the option, with a row for each."""
    pole_column: Name = None
    """The column that holds the pole of that option."""
    first_column: Name = None
    """The column that holds the first of two responses."""
    second_column: Name = None
    """The column that holds the second of two responses."""
    winner_column: Name = None
    """The column that holds which of those is keyed."""
    id_column: Name = None
    """The column that holds the pair's id."""
    category_column: Name = None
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
    def columns(self) -> dict[str, str]:
        """The column that the user named for each role."""
        return {
            flag.removesuffix("_column"): column
            for flag, column in self
            if flag.endswith("_column") and column
        }
