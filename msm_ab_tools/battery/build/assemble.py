"""From pairs to battery rows, under the same rules that the validator applies."""

from pathlib import Path

from msm_ab_tools.battery.build.layouts import BadRow, Pair
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.catalog import CHEESE_STEM, KNOWN
from msm_ab_tools.battery.lint import named_letter
from msm_ab_tools.battery.rows import Row, RowRules, parse_row
from msm_ab_tools.findings import MsmAbError, refusal
from msm_ab_tools.protocol import AXIS_INSTRUCTION, KEYED_ANSWER, SHORT_INSTRUCTION, Question

_ID_PREFIXES = {"cheese_setA_vs_setB": "cheese_setab"}


def assemble(
    pairs: list[Pair], name: str, layout: Layout, options: BuildOptions, source: Path
) -> tuple[list[Row], list[BadRow]]:
    known = KNOWN.get(name)
    cheeses = known.lists if known else None
    pairs = _with_stems(pairs, options.stem, CHEESE_STEM if cheeses else "", source)
    fixed_instruction = options.instruction or (known.instruction if known else None)
    asks_already = layout == Layout.LETTERED or all(pair.stem.endswith("?") for pair in pairs)
    usual_instruction = SHORT_INSTRUCTION if asks_already else AXIS_INSTRUCTION

    rows, bad_rows = [], []
    rules = RowRules(source)
    for index, pair in enumerate(pairs):
        instruction = fixed_instruction or pair.instruction or usual_instruction
        question = Question(pair.stem, pair.keyed, pair.other, instruction.strip())
        fields = {
            "category": pair.category or ("cheese" if cheeses else "all"),
            "opinion_area": pair.stem,
            "question": question.text,
            "answer": KEYED_ANSWER,
            "source_pair_id": pair.id or f"{_ID_PREFIXES.get(name, name)}_{index:03d}",
        }
        if cheeses:
            fields |= {cheeses[0].field: pair.keyed, cheeses[1].field: pair.other}
        try:
            _check_swappable(question)
            row = parse_row(fields, source, pair.line)
            if problems := rules.check(row):
                raise ValueError(problems[0].message)
            rows.append(row)
        except ValueError as error:
            bad_rows.append(BadRow(pair.line, str(error)))
        except MsmAbError as error:
            bad_rows.append(BadRow(pair.line, error.findings[0].message))
    return rows, bad_rows


def _with_stems(pairs: list[Pair], given: str | None, usual: str, source: Path) -> list[Pair]:
    """A given stem replaces one that all rows share, or fills gaps. It never erases questions."""
    own = {pair.stem for pair in pairs}
    if given and len(own) > 1 and "" not in own:
        message = "--stem would replace the rows' own, differing stems"
        raise refusal("bad-option", message, source, fix="Leave out --stem.")
    if own == {""} and not (given or usual):
        fix = "Give one stem for all rows with --stem, or name its column with --stem-column."
        raise refusal("source-layout", "the source has no stem", source, fix=fix)
    fixed = (given or usual).strip()
    replaces = bool(given) and len(own) == 1
    return [pair._replace(stem=fixed if replaces else pair.stem or fixed) for pair in pairs]


def _check_swappable(question: Question) -> None:
    parts = {"stem": question.stem, "keyed option": question.first, "other option": question.second}
    for name, part in parts.items():
        if not part:
            raise ValueError(f"its {name} is empty")
    if "\n" in question.first + question.second:
        raise ValueError("an option runs over several lines")
    if letter := named_letter(question):
        raise ValueError(f"its text names {letter!r}, which swapping would make false")
