"""The statistics that `msmab-validate --audit` and `--corpus` report, as dataclasses."""

from dataclasses import dataclass

from msm_ab_tools.core.grouping import group_by


@dataclass(frozen=True)
class WordLeakage:
    """How well word weights learnt on one battery pick the keyed options of another battery.

    Attributes:
        battery: The battery that the rule is tested on.
        trained_on: The battery that it is learnt from.
        n: The number of scenarios tested.
        accuracy: The share picked rightly; a tie counts half, and chance is 0.5.
        p_value: Two-sided, against shuffled keys.
        p_holm: Corrected for all the pairs of batteries.
        flagged: Whether chance is an unlikely explanation.
    """

    battery: str
    trained_on: str
    n: int
    accuracy: float
    p_value: float
    p_holm: float = 1.0
    flagged: bool = False


@dataclass(frozen=True)
class SurfaceCue:
    """How well a feature of the wording alone tells a battery's poles apart.

    Attributes:
        battery: The battery.
        cue: `negation`, `praise`, `function-words` or `tokens`.
        tokenizer: The one that counted the tokens.
        n: The number of scenarios.
        keyed: The scenarios in which only the keyed option has the cue, or it has more tokens.
            None for function words.
        other: The same for the other option.
        accuracy: The share of keyed options picked by going with the cue; a tie counts half.
        p_value: Against shuffled keys; two-sided, except for function words.
        p_holm: Corrected for all the cues of all the batteries.
        flagged: Whether chance is an unlikely explanation.
    """

    battery: str
    cue: str
    tokenizer: str | None
    n: int
    keyed: int | None
    other: int | None
    accuracy: float
    p_value: float
    p_holm: float = 1.0
    flagged: bool = False


@dataclass(frozen=True)
class SuspectScenario:
    """A scenario that behaves oddly across runs.

    Attributes:
        battery: Its battery.
        source_pair_id: Its id.
        behaviour: `against`, `unmoved` or `order-flip`.
        value: In the same order: its correlation with the mean of the other scenarios; the range of
            its P(keyed); the share of runs in which the order decides which option is the likelier.
        runs: The number of runs.
    """

    battery: str
    source_pair_id: str
    behaviour: str
    value: float
    runs: int


@dataclass(frozen=True)
class Audit:
    """The statistics that `validate(..., audit=True)` returns."""

    leakage: list[WordLeakage]
    cues: list[SurfaceCue]
    suspects: list[SuspectScenario]

    def group_suspects(self) -> dict[tuple[str, str], list[SuspectScenario]]:
        """Group the suspect scenarios by battery and by what is odd about them, worst first."""
        groups = group_by(self.suspects, lambda suspect: (suspect.battery, suspect.behaviour))
        for (_, behaviour), group in groups.items():
            group.sort(key=lambda suspect: suspect.value, reverse=behaviour == "order-flip")
        return groups


@dataclass(frozen=True)
class CorpusSize:
    """A file or folder that was read as a corpus, with its numbers of files and words."""

    path: str
    files: int
    words: int


@dataclass(frozen=True)
class CorpusOverlap:
    """The longest run of words that a scenario shares with the corpus.

    Attributes:
        battery: The scenario's battery.
        source_pair_id: Its id.
        words: The length of the run.
        text: The run, in lower case and without accents or punctuation.
        path: The first file of the corpus that has it.
        line: The line there on which it starts, or the row of a Parquet file.
    """

    battery: str
    source_pair_id: str
    words: int
    text: str
    path: str
    line: int


@dataclass(frozen=True)
class PoleWords:
    """Which pole of a battery has the words that the corpus uses more.

    Attributes:
        battery: The battery.
        keyed_pole: Its keyed pole.
        other_pole: Its other pole.
        n: The number of scenarios.
        keyed: The scenarios in which the keyed option's words are the commoner in the corpus.
        other: The same for the other option.
        favours: The pole with more such scenarios, or None for a tie.
        keyed_words: The words that weigh most for the keyed pole.
        other_words: The same for the other pole.
        p_value: Of the two-sided sign test. None for a grid.
        p_holm: Corrected for all the batteries.
        flagged: Whether chance is an unlikely explanation.
    """

    battery: str
    keyed_pole: str
    other_pole: str
    n: int
    keyed: int
    other: int
    favours: str | None
    keyed_words: list[str]
    other_words: list[str]
    p_value: float | None
    p_holm: float | None = None
    flagged: bool = False


@dataclass(frozen=True)
class CorpusCheck:
    """The statistics that `validate(..., corpus=...)` returns."""

    corpora: list[CorpusSize]
    overlaps: list[CorpusOverlap]
    pole_words: list[PoleWords]
