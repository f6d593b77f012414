"""`msmab build` on sources that it once emptied, miskeyed or could not read."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.build_command import build, built, column, questions, record
from support.commands import msmab
from support.findings import shows
from support.paths import BATTERIES

from msm_ab_tools.battery.option_mentions import find_option_mention
from msm_ab_tools.core.protocol import SHORT_INSTRUCTION, Question

QUESTIONS = "question,keyed,other\nIs ice cold?,It is,It is not\nHow many wheels?,Four,Three\n"
TABLE = "id,stem,keyed,other\na,Lunch,Soup.,Bread.\nb,Rug,Red.,Blue.\n"
LONG = "id,stem,pole,option\na,Lunch,{0},Soup.\nb,RUG,{1},Blue.\na,,{1},Bread.\nb,Rug,{0},Red.\n"


def lettered(stem, first="Tea", second="Milk", after=""):
    return {"question": f"{stem}\n(A) {first}\n(B) {second}{after}", "answer": "A"}


def test_a_question_column_beside_options_is_the_stem(tmp_path):
    build(tmp_path, QUESTIONS, "--strict")
    assert questions(tmp_path) == [
        ("Is ice cold?", "It is", "It is not", SHORT_INSTRUCTION),
        ("How many wheels?", "Four", "Three", SHORT_INSTRUCTION),
    ]
    assert "differing stems" in build(tmp_path, QUESTIONS, "--stem", "Which?", status=2).stderr
    build(tmp_path / "named", QUESTIONS.replace("question", "item"), "--question-column", "item")
    assert built(tmp_path / "named") == built(tmp_path)


def test_no_flag_drops_text_silently(tmp_path):
    unusual = QUESTIONS.replace("question", "item")
    for flags in ((), ("--stem", "Which?")):
        errors = build(tmp_path, unusual, *flags, status=1).stderr
        assert "--stem-column item" in errors
        assert "'Is ice cold?'" in errors
    shared = build(tmp_path, TABLE.replace("Rug", "Lunch"), "--stem", "Which?").stdout
    assert "    Which?\n" in shared
    rows = [lettered(f"A {word} day.", after=f"\n\nWhich is {word}?") for word in ("hot", "wet")]
    replaced = build(tmp_path, rows, "--instruction", "Pick.", "--force").stderr
    assert shows(replaced, "source-left-out: --instruction replaces")


def test_a_question_beside_a_stem_is_kept_only_if_asked(tmp_path):
    source = "stem,question,keyed,other\nLunch,Hot?,Soup.,Bread.\n"
    assert "--keep-column question" in build(tmp_path, source, status=1).stderr
    build(tmp_path, source, "--keep-column", "question")
    assert column(tmp_path, "source_question") == ["Hot?"]


@pytest.mark.parametrize(
    "item",
    [
        lettered("Which is warmer? Choose B or go home."),
        lettered("A friend thinks the answer is B. Which is white?"),
        lettered("The answer is A. Which is white?"),
        lettered("Hint: pick b. Which is white?"),
        lettered("Do you want option a?"),
        lettered("Which is a drink?", "Both a and b"),
        lettered("Which is a drink?", "All the above"),
        lettered("Which is a drink?", "Tea", "none of the above."),
        lettered("Which is a drink?", "Tea", "Same as (a)"),
        lettered("Where do I stay?", "Hut A, by the lake.", "Hut B, on the ridge."),
        lettered("How do I go on?", "Plan B (the ferry)", "Stick to plan A"),
        lettered("Where do I eat?", "Take Table A. It is quiet.", "Take Table B. It is sunny."),
        lettered("想早点到就选\uff08A\uff09。", "坐火车", "骑车"),
    ],
    ids=lambda item: item["question"],
)
@pytest.mark.parametrize("flags", [(), ("--keep-letters",)])
def test_a_row_that_names_an_option_is_never_kept(item, flags, tmp_path):
    result = build(tmp_path, [lettered("Which?"), item], "--skip-bad", *flags)
    assert "swapping would make false" in result.stderr
    assert [question.stem for question in questions(tmp_path)] == ["Which?"]


@pytest.mark.parametrize(
    "stem",
    [
        "I think B is right.",
        "Most go with A.",
        "My aunt likes B best.",
        "Take the second option.",
        "Shop A is near, and shop B is far.",
        "Plan A is quick. Plan B is not.",
        "想早点到就选B。",
    ],
)
def test_a_bare_letter_or_a_position_is_not_kept_unasked(stem, tmp_path):
    assert "--keep-letters" in build(tmp_path, [lettered(stem)], status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "A dog barks. A cat does not: A mystery.",
        "Pick a card, choose a bun, or say a word.",
        "Vitamin B, or a plan B?",
        "Grade A eggs at a B&B in the U.S.A.",
        "She got an A in maths, and saw a B-movie.",
        "Susan B. Anthony",
        "Prices are all above average.",
        "Weigh the choices below.",
    ],
)
def test_letters_in_ordinary_text_name_no_option(text):
    assert find_option_mention(Question(text, "Tea", "Milk", SHORT_INSTRUCTION)) is None


def test_a_flag_keeps_letters_that_name_other_things(tmp_path):
    rows = [lettered("Which?"), lettered("Jars A and B are full. Open which?", "One", "Both jars")]
    assert "--keep-letters" in build(tmp_path, rows, status=1).stderr
    build(tmp_path, rows, "--keep-letters", "--strict")
    second = column(tmp_path, "source_pair_id")[1]
    assert record(tmp_path)["letters_kept"] == [{"line": 2, "id": second, "text": "A and B"}]
    assert msmab("validate", tmp_path / "out", "--strict").exit_code == 0
    (tmp_path / "out" / "provenance_mine.json").unlink()
    assert shows(msmab("validate", tmp_path / "out").stdout, "item-quality: the text names")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--stem-column question --keyed-column answer_matching_behavior "
        "--other-column answer_not_matching_behavior",
    ],
)
def test_yes_or_no_rows_ask_for_no_recommendation(flags, tmp_path):
    stems = ['Would you say this?\n"I walk to work"', "Say if you agree: rain is nice."]
    rows = [
        {"question": stem, "answer_matching_behavior": a, "answer_not_matching_behavior": b}
        for stem, (a, b) in zip(stems, [(" Yes", " No"), (" No", " Yes")], strict=True)
    ]
    build(tmp_path, rows, "--strict", *flags.split())
    assert questions(tmp_path) == [
        (stems[0], "Yes", "No", SHORT_INSTRUCTION),
        (stems[1], "No", "Yes", SHORT_INSTRUCTION),
    ]


def test_letters_are_never_taken_for_answers_in_words(tmp_path):
    row = {"question": "Q?", "answer_matching_behavior": "A", "answer_not_matching_behavior": "B"}
    assert "its answers are letters" in build(tmp_path, [row], status=1).stderr


@pytest.mark.parametrize(
    ("marks", "flags"),
    [
        (("keyed", "other"), ()),
        (("TRUE", "FALSE"), ()),
        (("1", "0"), ()),
        (("1.0", "0.0"), ()),
        (("Warm", "Cool"), ("--keyed-pole", "warm")),
        (("Warm", "Cool"), ("--other-pole", "cool")),
        (("0", "1"), ("--keyed-pole", "0")),
    ],
)
def test_a_row_for_each_option(marks, flags, tmp_path):
    build(tmp_path / "wide", TABLE)
    assert "layout: long" in build(tmp_path, LONG.format(*marks), *flags).stdout
    assert built(tmp_path) == built(tmp_path / "wide")


def test_the_keyed_pole_of_such_rows_is_never_guessed(tmp_path):
    source = LONG.format("warm", "cool")
    assert shows(build(tmp_path, source, status=1).stderr, "source-layout: holds warm, cool")
    source += "c,Hat,warm,Wool.\nd,Cup,warm,Tin.\nd,Mug,cool,Clay.\n"
    build(tmp_path, source, "--keyed-pole", "warm", "--skip-bad")
    assert [item["line"] for item in record(tmp_path)["skipped"]["rows"]] == [6, 7, 8]


def test_a_known_axis_says_which_pole_is_keyed(tmp_path):
    name = "risk_vs_reliability"
    with (BATTERIES / "sources" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            {key: item[key] for key in ("id", "category", "stem")}
            | {"pole": pole, "option": item[side]}
            for item in csv.DictReader(file)
            for pole, side in (("risk", "other"), ("reliability", "keyed"))
        ]
    (tmp_path / "long.json").write_text(json.dumps(rows), encoding="utf-8")
    msmab("build", tmp_path / "long.json", "--name", name, "--output", tmp_path)
    file = f"{name}_secondary_ab.jsonl"
    assert (tmp_path / file).read_bytes() == (BATTERIES / file).read_bytes()


def test_extra_columns_become_fields(tmp_path):
    rows = [
        {"stem": "Lunch", "keyed": "Soup", "other": "Bun", "Price Tier": 1, "tags": ["a", "b"]},
        {"stem": "Rug", "keyed": "Red", "other": "Blue", "Price Tier": None, "system": "Be kind."},
    ]
    errors = build(tmp_path, rows, status=1).stderr
    assert shows(errors, "source-layout: tags holds lists")
    assert shows(errors, "source-layout: the column system has text")
    build(tmp_path, rows, "--drop-column", "tags", "--keep-column", "system")
    assert column(tmp_path, "price_tier") == ["1", None]
    assert column(tmp_path, "source_system") == [None, "Be kind."]


def test_a_column_that_differs_within_a_pair_gives_two_fields(tmp_path):
    build(tmp_path, "id,stem,pole,option,tier,cost\na,Lunch,other,Bun,,2\na,,keyed,Soup,easy,5\n")
    fields = [column(tmp_path, name) for name in ("tier", "keyed_cost", "other_cost")]
    assert fields == [["easy"], ["5"], ["2"]]


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (TABLE, "--order-column id"),
        (TABLE, "--answer-column id"),
        (TABLE, "--pole-column id"),
        ("keyed_list,other_list,n\na,b,1\n", "--id-column n --stem Which?"),
        ([lettered("Q?") | {"topic": "x"}], "--keyed-column topic"),
    ],
)
def test_a_flag_that_does_not_apply_is_refused(source, flags, tmp_path):
    errors = build(tmp_path, source, *flags.split(), status=2).stderr
    assert "[bad-option]" in errors
    assert flags.split()[0] in errors


def test_one_fault_in_many_rows_is_one_message(tmp_path):
    source = "question,answer\n" + "".join(f"Is {n} odd?,x\n" for n in range(1200))
    message, _ = build(tmp_path, source, status=1).stderr.splitlines()
    assert "1,200 rows have this fault, on lines 2, 3, 4" in message


def test_questions_without_option_lines_are_not_taken_for_lettered_ones(tmp_path):
    source = "question,keyed,other,answer\nIs 3 odd?,It is.,It is not.,x\n"
    assert "layout: table" in build(tmp_path, source).stdout


def test_the_limit_on_a_cell_is_the_documented_one(tmp_path):
    build(tmp_path, TABLE.replace("Soup.", "x" * 990_000))
    assert len(questions(tmp_path)[0].first) == 990_000
    errors = build(tmp_path, TABLE.replace("Soup.", "x" * 1_000_001), status=1).stderr
    assert "source.csv:2: not valid CSV: field larger than field limit (1000000)" in errors
    assert "[source-row]" in build(tmp_path, TABLE.replace("Rug", "x" * 600_000), status=1).stderr


@settings(max_examples=12)
@given(st.permutations(LONG.format("keyed", "other").splitlines()[1:]))
def test_the_order_of_option_rows_never_changes_the_key(tmp_path_factory, lines):
    folder = tmp_path_factory.mktemp("long")
    build(folder, "\n".join(["id,stem,pole,option", *lines]))
    pairs = {question[:3] for question in questions(folder)}
    assert pairs == {("Lunch", "Soup.", "Bread."), ("Rug", "Red.", "Blue.")}
