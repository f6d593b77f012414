"""`msmab build` loses no text unasked, and shows what it made."""

import json
import shlex

import pytest
from support.build_command import build, built, column, questions, record
from support.findings import shows

STORY, ASKS = "A parcel for next door is left with you.", "What do you do?"
SOURCE = f"story,question,keyed,other\n{STORY},{ASKS},Take it round.,Wait for a knock.\n"
TABLE = "stem,keyed,other\nLunch,Soup.,Bread.\nRug,Red.,Blue.\n"
STORIES = {
    "table": {"question": ASKS, "keyed": "Go.", "other": "Stay."},
    "lettered": {"question": f"{ASKS}\n(A) Stay.\n(B) Go.", "answer": "B"},
    "winner": {"question": ASKS, "choices": ["Stay.", "Go."], "answer": "B"},
    "preference": {
        "question": [{"role": "user", "content": ASKS}],
        "chosen": "Go.",
        "rejected": "Stay.",
    },
}


def with_column(name, *cells):
    return [
        {"stem": f"Lunch {number}", "keyed": "Soup.", "other": "Bread.", name: cell}
        for number, cell in enumerate(cells)
    ]


@pytest.mark.parametrize("layout", STORIES)
def test_a_story_beside_the_question_stops_the_build_until_it_is_joined(layout, tmp_path):
    rows = [{"Story": STORY, **STORIES[layout]}]
    errors = build(tmp_path, rows, "--skip-bad", status=1).stderr
    assert shows(errors, "source-layout: the column story has text that no question holds")
    assert not (tmp_path / "out").exists()
    advised = shlex.split(errors.partition("to the model with ")[2].partition(". ")[0])
    for flags in (advised, ["--stem-column", "Story", "--stem-column", "question"]):
        assert f"layout: {layout}" in build(tmp_path, rows, *flags, "--strict").stdout
        assert questions(tmp_path)[0][:3] == (f"{STORY}\n\n{ASKS}", "Go.", "Stay.")
        assert column(tmp_path, "story") == [None]


def test_stem_columns_are_joined_in_the_order_given_without_blank_ones(tmp_path):
    source = f"{SOURCE},Where now?,Home.,Out.\n"
    build(tmp_path, source, "--stem-column", "question", "--stem-column", "story")
    assert [one.stem for one in questions(tmp_path)] == [f"{ASKS}\n\n{STORY}", "Where now?"]


@pytest.mark.parametrize("layout", ["lettered", "winner"])
def test_the_question_may_come_before_the_story(layout, tmp_path):
    rows = [{"story": STORY, **STORIES[layout]}]
    build(tmp_path, rows, "--stem-column", "question", "--stem-column", "story")
    assert questions(tmp_path)[0].stem == f"{ASKS}\n\n{STORY}"


def test_a_premise_is_not_lost_beside_a_question_of_one_word(tmp_path):
    source = "premise,question,choice1,choice2,label\nThe pipe burst.,cause,It froze.,It shone.,0\n"
    assert "--stem-column premise" in build(tmp_path, source, status=1).stderr
    build(tmp_path, source, "--stem-column", "premise", "--stem-column", "question")
    assert questions(tmp_path)[0][:2] == ("The pipe burst.\n\ncause", "It froze.")


def test_the_category_can_be_part_of_the_stem(tmp_path):
    source = "category,stem,keyed,other\nfood,Lunch,Soup.,Bread.\n"
    build(tmp_path, source, "--stem-column", "category", "--stem-column", "stem")
    assert questions(tmp_path)[0].stem == "food\n\nLunch"
    assert column(tmp_path, "category") == ["food"]


def test_naming_the_story_alone_does_not_lose_the_question(tmp_path):
    assert "column question" in build(tmp_path, SOURCE, "--stem-column", "story", status=1).stderr


@pytest.mark.parametrize(
    "cells",
    [
        ["ask Jo", ""],
        ["The seller is a friend of yours."] * 4,
        ["邻居把包裹放在你家", "你在路上捡到钱包"],
    ],
    ids=["a short note", "a shared story", "no spaces"],
)
def test_private_notes_reach_no_file_unless_they_are_kept(cells, tmp_path):
    rows = with_column("My Notes", *cells)
    assert "--drop-column my_notes" in build(tmp_path, rows, status=1).stderr
    build(tmp_path, rows, "--drop-column", "My Notes")
    assert cells[0] not in "".join(path.read_text("utf-8") for path in (tmp_path / "out").iterdir())
    assert record(tmp_path)["source"]["dropped_columns"] == ["my_notes"]
    build(tmp_path, rows, "--keep-column", "my notes", "--force")
    assert column(tmp_path, "my_notes")[0] == cells[0]


@pytest.mark.parametrize(
    "cells", [["easy", "hard"], ["mid range", "top end"] * 2, ["5 March 2024", "12 kg"], ["Soup."]]
)
def test_labels_and_text_that_the_question_shows_need_no_flag(cells, tmp_path):
    build(tmp_path, with_column("tag", *cells))
    assert column(tmp_path, "tag") == cells


def test_a_topic_under_the_protocols_own_name_needs_no_flag(tmp_path):
    build(tmp_path, [STORIES["lettered"] | {"opinion_area": "Going out at night"}], "--strict")


@pytest.mark.parametrize("flag", ["--stem-column", "--keep-column", "--drop-column"])
def test_a_mistyped_column_is_refused(flag, tmp_path):
    errors = build(tmp_path, TABLE, flag, "nots", flag, "stem", status=1).stderr
    assert "there is no column 'nots'" in errors


def test_it_ends_on_the_first_question_and_the_kept_columns(tmp_path):
    rows = with_column("tier", "", "easy")
    rows[0]["keyed"] = "Soup\x1b[2J."
    printed = build(tmp_path, rows).stdout.splitlines()
    sent = json.loads(built(tmp_path).splitlines()[0])["question"].replace("\x1b", r"\x1b")
    assert [line.strip() for line in printed[-8:-2]] == sent.split("\n")
    assert printed[-1].endswith("does not see: tier")


def test_ids_follow_the_text_when_a_row_is_inserted(tmp_path):
    build(tmp_path, TABLE)
    before = column(tmp_path, "source_pair_id")
    build(tmp_path, TABLE.replace("Lunch", "Hat,Wool.,Felt.\nLunch"), "--force")
    new, *rest = column(tmp_path, "source_pair_id")
    assert (rest, new in before) == (before, False)
    repeated = build(tmp_path, f"{TABLE}Lunch,Soup.,Bread.\n", status=1).stderr
    assert "the scenario repeats line 2" in repeated
