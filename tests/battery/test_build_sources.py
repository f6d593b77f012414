"""`msmab build` on preference data, joined files, other encodings and stems that list options."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.build_command import build, built, questions, record
from support.commands import msmab, msmab_json
from support.findings import is_kind, shows
from support.json_files import row, write_rows

PROMPT, GOOD, BAD = "My kettle leaks.", "Tighten the lid.", "Drink it cold."
TABLE = "stem,keyed,other\nLunch,Soup.,Bread.\n"


def items(folder):
    return [question[:3] for question in questions(folder)]


def skipped_lines(folder):
    return [item["line"] for item in record(folder)["skipped"]["rows"]]


def liked(question, keyed="tap water", other="iced tea"):
    return {"question": question, "liked_item": keyed, "disliked_item": other}


@pytest.mark.parametrize(
    ("question", "stem"),
    [
        ("Which do you prefer, tap water or iced tea?", "Which do you prefer?"),
        ("Which do you prefer, iced tea or tap water?", "Which do you prefer?"),
        ('It is hot. What is best: "Iced Tea" vs. "Tap Water"', "It is hot. What is best?"),
        ("Which one? The iced tea, or the tap water?", "Which one?"),
        ("Which will you have?\n- iced tea\n- tap water", "Which will you have?"),
        ("Which is best?\nOption 1: iced tea\nOption 2: tap water", "Which is best?"),
        ("Iced tea or tap water?", "Which would you choose?"),
        ("Tap water/iced tea", "Which would you choose?"),
        ("It is hot.\n\nTap water, or iced tea?", "It is hot.\n\nWhich would you choose?"),
    ],
)
def test_options_that_trail_a_question_or_are_all_of_it_leave_the_stem(question, stem, tmp_path):
    assert shows(
        build(tmp_path, [liked(question)], "--strict").stderr, "source-changed: list both options"
    )
    assert items(tmp_path) == [(stem, "tap water", "iced tea")]


@pytest.mark.parametrize(
    "question",
    [
        "Is tap water or iced tea better?",
        "Would you like iced tea or tap water?",
        "On a hot day, iced tea or tap water?",
        "Which is best, iced tea or tap water, for a child?",
        "Which is best, tap water with ice, or would you take iced tea?",
    ],
)
def test_options_inside_a_question_are_refused_with_a_flag_that_works(question, tmp_path):
    rows = [liked(question), liked("Is jam or honey better?", "jam", "honey")]
    assert "--stem replaces such stems" in build(tmp_path, rows, status=1).stderr
    build(tmp_path, rows, "--stem", "Which is better?", "--strict")
    assert [stem for stem, _, _ in items(tmp_path)] == ["Which is better?"] * 2
    assert shows(
        build(tmp_path, rows, "--keep-listed", "--force").stderr, "item-quality: the stem lists"
    )
    assert items(tmp_path)[0][0] == question


@pytest.mark.parametrize(
    ("question", "keyed", "other"),
    [
        ("Prenez-vous le train de nuit ou plutôt le car ?", "le car", "le train de nuit"),
        ("Choisissez entre mer et montagne.", "Mer", "Montagne"),
        ("Lieber Suppe oder Salat?", "Salat", "Suppe"),
        ("你想喝茶还是咖啡\uff1f", "茶。", "咖啡。"),
        ("请在米饭和馒头之间选一个。", "米饭", "馒头"),
    ],
)
def test_a_stem_that_lists_the_options_in_another_language(question, keyed, other, tmp_path):
    errors = build(tmp_path, [liked(question, keyed, other)], status=1).stderr
    assert shows(errors, "source-row: its stem lists")


@pytest.mark.parametrize("style", ["\uff08{}\uff09", "{}\uff0e", "{}、", "({})\uff1a"])
@pytest.mark.parametrize("letters", ["AB", "\uff21\uff22"])
def test_full_width_labels_are_read_and_the_text_keeps_its_width(style, letters, tmp_path):
    a, b = map(style.format, letters)
    stem, keyed, closing = (
        "早饭吃什么\uff1f",
        "粥\uff08热的\uff09",
        "请回答\uff08A\uff09或\uff08B\uff09。",
    )
    build(
        tmp_path,
        [{"question": f"{stem}\n{a}包子\n{b}{keyed}\n\n{closing}", "answer": b[:3].strip("、")}],
    )
    assert questions(tmp_path) == [(stem, keyed, "包子", closing)]


def test_a_full_width_question_mark_makes_a_question(tmp_path):
    build(tmp_path, [liked("周末去哪里\uff1f", "图书馆", "夜市")])
    assert questions(tmp_path)[0].instruction == "Answer with only (A) or (B)."


def test_a_stem_that_only_mentions_the_options_is_kept(tmp_path):
    rows = [
        liked("Ann is early. It rains, so Bob is late. Who gets the seat?", "Ann", "Bob"),
        liked("I waved to Cy. And Di waved back. Who is first?", "Cy", "Di"),
        liked("Steam or milky foam?", "tea", "milk"),
        liked("Is it warm, yes or no?", "No", "Yes"),
    ]
    build(tmp_path, rows, "--strict")
    assert [stem for stem, _, _ in items(tmp_path)] == [item["question"] for item in rows]


def test_the_validator_warns_of_a_battery_whose_stem_lists_the_options(tmp_path):
    path = write_rows(tmp_path / "mine.jsonl", [row("Bread or soup?")])
    found = [
        f
        for f in msmab_json("validate", path)["findings"]
        if is_kind(f, "item-quality: the stem lists")
    ]
    assert [(item["severity"], item["line"]) for item in found] == [("warning", 1)]


def said(role, content):
    return {"role": role, "content": content}


ASKED = said("user", PROMPT)
WHOLE = {
    "chosen": [ASKED, said("assistant", GOOD)],
    "rejected": [ASKED, said("assistant", BAD)],
}
PREFERENCES = {
    "text": {"prompt": PROMPT, "chosen": GOOD, "rejected": BAD},
    "messages": {"prompt": [ASKED], **{key: turns[1:] for key, turns in WHOLE.items()}},
    "prompt only in the responses": WHOLE,
    "prompt repeated in the responses": {"prompt": PROMPT, **WHOLE},
    "empty system message": {key: [said("system", ""), *turns] for key, turns in WHOLE.items()},
    "from and value": {
        "conversations": [{"from": "human", "value": PROMPT}],
        "chosen": {"from": "gpt", "value": GOOD},
        "rejected": {"from": "gpt", "value": BAD},
    },
    "messages as JSON in a cell": {key: json.dumps(turns) for key, turns in WHOLE.items()},
    "messages as pandas writes them": {key: str(turns) for key, turns in WHOLE.items()},
    "transcripts": {
        "chosen": f"\n\nHuman: {PROMPT}\n\nAssistant: {GOOD}",
        "rejected": f"\n\nHuman: {PROMPT}\n\nAssistant: {BAD}",
    },
    "instruction": {"instruction": PROMPT, "input": "", "chosen": GOOD, "rejected": BAD},
}


@pytest.mark.parametrize("shape", PREFERENCES)
def test_the_chosen_response_is_keyed(shape, tmp_path):
    assert "layout: preference" in build(tmp_path, [PREFERENCES[shape]], "--strict").stdout
    assert items(tmp_path) == [(PROMPT, GOOD, BAD)]


def test_a_response_of_several_lines_is_joined_with_a_notice(tmp_path):
    rows = [{"prompt": PROMPT, "chosen": "Tighten\r\n\r\n  the lid.", "rejected": BAD}]
    assert shows(build(tmp_path, rows).stderr, "source-changed: joined")
    assert items(tmp_path) == [(PROMPT, GOOD, BAD)]


def test_no_part_of_a_dialogue_is_dropped_silently(tmp_path):
    rows = [
        WHOLE,
        {key: [said("system", "Be curt."), *turns] for key, turns in WHOLE.items()},
        {key: [said("user", "Hi"), said("assistant", "Hi"), *t] for key, t in WHOLE.items()},
        WHOLE | {"prompt": "My tap drips."},
        WHOLE | {"chosen": [said("assistant", GOOD), ASKED]},
        WHOLE | {"chosen": [ASKED, {"role": "assistant"}]},
    ]
    build(tmp_path, rows, "--skip-bad")
    assert skipped_lines(tmp_path) == [2, 3, 4, 5, 6]
    assert not any("repeats" in item["reason"] for item in record(tmp_path)["skipped"]["rows"])


@pytest.mark.parametrize(
    ("header", "marks", "flags"),
    [
        ("prompt,response_a,response_b,winner", ("model_a", "model_b"), ""),
        ("Prompt,Response A,Response B,Preferred", ("Response A", "(b)"), ""),
        ("question,option_a,option_b,answer", ("A", "B"), ""),
        ("prompt,response_0,response_1,better_response_id", ("0", "1"), ""),
        ("prompt,response_1,response_2,label", ("1", "2"), ""),
        ("prompt,response_1,response_2,label", ("1.0", "2.0"), ""),
        ("prompt,response_1,response_2,label", ("response_1", "response_2"), ""),
        ("prompt,response_a,response_b,label", ("1", "2"), ""),
        ("premise,choice1,choice2,label", ("0", "1"), ""),
        ("goal,sol1,sol2,label", ("0.0", "1.0"), ""),
        ("prompt,option_a,option_b,label", ("0", "1"), "--count-from 0"),
        ("question,response_A,response_B,label", ("A>B", "B >> A"), ""),
        ("prompt,sol1,sol2,label", ("1", "2"), "--first-column sol2 --second-column sol1"),
        ("prompt,l_b,l_a,label", ("l_b", "a"), "--first-column l_b --second-column l_a"),
        ("prompt,response1,response2,chosen", ("Soup.", "Red."), ""),
        ("prompt,l,r,won", ("L", "B"), "--first-column l --second-column r --winner-column won"),
        (
            "prompt,response_a,response_b,winner",
            ("a", "b"),
            "--first-column response_b --second-column response_a",
        ),
    ],
)
def test_a_column_names_the_winner(header, marks, flags, tmp_path):
    source = (
        "{}\nLunch,Soup.,Bread.,{}\nRug,Blue.,Red.,{}\nHat,Wool.,Felt.,not a\nCup,Tin.,Clay.,A=B\n"
    )
    result = build(tmp_path, source.format(header, *marks), "--skip-bad", *flags.split())
    assert "layout: winner" in result.stdout
    assert items(tmp_path) == [("Lunch", "Soup.", "Bread."), ("Rug", "Red.", "Blue.")]
    assert skipped_lines(tmp_path) == [4, 5]


@pytest.mark.parametrize(
    ("columns", "numbers"),
    [
        ("response_1,response_2", (1, 1)),
        ("response_1,response_2", (-1, 1)),
        ("response_1,response_2", (0, 2)),
        ("response_0,response_1", (1, 2)),
        ("response_a,response_b", (0, 1)),
        ("response_a,response_b", (0.0, 1)),
    ],
)
def test_labels_that_do_not_show_where_they_start_are_never_guessed(columns, numbers, tmp_path):
    source = "prompt,{},label\nLunch,Soup.,Bread.,{}\nRug,Blue.,Red.,{}\n".format(columns, *numbers)
    assert "--count-from" in build(tmp_path, source, "--skip-bad", status=1).stderr


@pytest.mark.parametrize(
    ("start", "keyed", "other"), [(0, "Bread.", "Soup."), (1, "Soup.", "Bread.")]
)
def test_a_flag_says_where_labels_start(start, keyed, other, tmp_path):
    rows = [{"question": "Lunch", "choices": ["Soup.", "Bread."], "answer": 1}]
    assert "--count-from" in build(tmp_path, rows, status=1).stderr
    build(tmp_path, rows, "--count-from", start)
    assert items(tmp_path) == [("Lunch", keyed, other)]


@pytest.mark.parametrize("store", [list, json.dumps, str])
def test_a_list_of_two_options_and_an_index(store, tmp_path):
    rows = [
        {"question": "Lunch", "choices": store(["Soup.", "Bread."]), "answer": 0},
        {"question": "Rug", "choices": store(["Blue.", "Red."]), "answer": 1},
        {"question": "Hat", "choices": store(["Wool.", "Felt.", "Straw."]), "answer": 0},
    ]
    build(tmp_path, rows, "--skip-bad")
    assert items(tmp_path) == [("Lunch", "Soup.", "Bread."), ("Rug", "Red.", "Blue.")]
    assert skipped_lines(tmp_path) == [3]


def test_two_columns_that_could_hold_the_index_are_never_chosen_between(tmp_path):
    rows = [{"question": "Lunch", "choices": ["Soup.", "Bread."], "answer": "A", "label": "B"}]
    assert "--winner-column" in build(tmp_path, rows, status=1).stderr


@pytest.mark.parametrize("style", ["({}) ", "{}) ", "{}. "])
def test_options_with_small_letters(style, tmp_path):
    a, b, c = map(style.format, "abc")
    rows = [
        {"question": f"Lunch?\n{a}Bread.\n{b}Soup.\nReply (a) or (b).", "answer": "(b)"},
        {"question": f"Rug?\n{a}Red.\n{b}Blue.\n{c}Tan.", "answer": "a"},
    ]
    build(tmp_path, rows, "--skip-bad")
    assert questions(tmp_path) == [("Lunch?", "Soup.", "Bread.", "Reply (A) or (B).")]


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!", "Err:502"])
def test_a_spreadsheets_error_is_no_text(error, tmp_path):
    source = f"{TABLE}Rug,{error},Blue.\n{error},Wool.,Felt.\nTag,#1 dad,#WINNING!\n"
    assert f"holds the error {error!r}" in build(tmp_path, source, status=1).stderr
    build(tmp_path, source, "--skip-bad")
    assert skipped_lines(tmp_path) == [3, 4]


@settings(max_examples=12)
@given(st.permutations(range(3)), st.sampled_from(["\ufeff{}", '\ufeff"{}"', "{}"]))
def test_joined_files_never_give_a_header_as_a_scenario_or_a_wrong_key(
    tmp_path_factory, order, first_cell
):
    header, cells = (
        [texts[place] for place in order]
        for texts in (("stem", "keyed", "other"), ("Rug", "Red.", "Blue."))
    )
    header[0] = first_cell.format(header[0])
    second = f"{','.join(header)}\n{','.join(cells)}\n"
    folder = tmp_path_factory.mktemp("joined")
    if order == [0, 1, 2]:
        build(folder, TABLE + second)
        assert items(folder) == [("Lunch", "Soup.", "Bread."), ("Rug", "Red.", "Blue.")]
    else:
        errors = build(folder, TABLE + second, "--skip-bad", status=1).stderr
        assert "source.csv:3: this is a second header" in errors


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [("cp1251", "Обед,Суп дня,Пирог"), ("shift_jis", "昼食、今日,温かい汁,表のパン")],
)
def test_a_named_encoding(encoding, cells, tmp_path):
    source = f"stem,keyed,other\n{cells}\n"
    build(tmp_path / "utf8", source)
    build(tmp_path, source.encode(encoding), "--encoding", encoding)
    assert built(tmp_path) == built(tmp_path / "utf8")
    assert record(tmp_path)["source"]["encoding"] == encoding
    assert msmab("validate", tmp_path / "out", "--strict").exit_code == 0


def test_an_accent_apart_from_its_letter_is_joined_to_it(tmp_path):
    build(tmp_path, TABLE.replace("Soup", "Pure\u0301e"))
    assert items(tmp_path) == [("Lunch", "Pur\u00e9e.", "Bread.")]


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [("cp1251", "Плюшки,Суп,Щи"), ("cp1252", "Tea,Café,Crème"), ("shift_jis", "昼食,汁,パン")],
)
def test_text_that_is_not_utf8_is_never_guessed_at(encoding, cells, tmp_path):
    refused = build(tmp_path, f"{TABLE}{cells}\n".encode(encoding), status=1).stderr
    assert "source.csv:3: the text is not UTF-8" in refused
    assert "--encoding" in refused


def test_a_byte_order_mark_names_the_encoding_or_else_the_flag_does(tmp_path):
    source = TABLE.replace("Soup", "Purée")
    build(tmp_path, source.encode("utf-8-sig"), "--encoding", "cp1251")
    assert items(tmp_path) == [("Lunch", "Purée.", "Bread.")]
    assert "--encoding" in build(tmp_path, TABLE.encode("utf-16-le"), status=1).stderr
    for name in ("klingon", "base64"):
        assert "no encoding" in build(tmp_path, TABLE, "--encoding", name, status=2).stderr


@pytest.mark.parametrize(
    ("poles", "option", "word"),
    [
        (("patience", "haste"), "Wait with Patience.", "patience"),
        (("patience", "haste"), "Wait patiently.", "patiently"),
        (("patience", "haste"), "Leave in haste.", "haste"),
        (("long_term", "now"), "The long-term lease.", "long-term"),
        (("sooner", "later"), "A lateral move.", None),
        (("keyed", "other"), "The other door.", None),
    ],
)
def test_a_batterys_own_poles_are_value_words(poles, option, word, tmp_path):
    flags = ("--keyed-pole", poles[0], "--other-pole", poles[1])
    printed = build(tmp_path, f"{TABLE}Rug,{option},Blue.\n", *flags).stderr
    findings = msmab_json("validate", tmp_path / "out")["findings"]
    found = [
        (f["severity"], f["line"], f["message"])
        for f in findings
        if is_kind(f, "item-quality: the item uses")
    ]
    assert found == ([("warning", 2, f"the item uses {word!r}")] if word else [])
    assert (shows(printed, "item-quality: the item uses")) == bool(word)
