"""`msmab build`."""

import itertools
import json
import re

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.build_command import build, built, questions, record
from support.commands import msmab

CLEAN = (
    'id,category,stem,keyed,other\na,food,Lunch,"Soup, hot.",Crème brûlée.\nb,home,Rug,Red.,Blue.\n'
)
RECORDS = [
    {
        "id": "a",
        "category": "food",
        "stem": "Lunch",
        "keyed": "Soup, hot.",
        "other": "Crème brûlée.",
    },
    {"id": "b", "category": "home", "stem": "Rug", "keyed": "Red.", "other": "Blue."},
]
SEMICOLONS = CLEAN.replace(",", ";").replace('"Soup; hot."', "Soup, hot.")


def parquet(table, **options):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


VARIANTS = {
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "bom-crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "title.csv": "My pairs, draft 2,,,\n\n" + CLEAN,
    "blank-rows.csv": CLEAN.replace("\n", "\n,,,,\n\n"),
    "headers.csv": CLEAN.replace("id,category,stem,keyed", "ID, Category ,STEM,Keyed"),
    "spaces.csv": CLEAN.replace(",Rug,Red.", ",  Rug , Red.\u00a0").replace(',"Soup', ', "Soup'),
    "no-break-space.csv": CLEAN.replace(" ", "\u00a0"),
    "space-after-quote.csv": CLEAN.replace('hot.",', 'hot." ,'),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "rows": RECORDS}),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "table.parquet": parquet(pyarrow.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it(name, tmp_path):
    assert "layout: table" in build(tmp_path / "clean", CLEAN).stdout
    build(tmp_path / "variant", VARIANTS[name], name=name)
    assert built(tmp_path / "variant") == built(tmp_path / "clean")
    assert questions(tmp_path / "clean")[0][:3] == ("Lunch", "Soup, hot.", "Crème brûlée.")


@pytest.mark.parametrize(
    "source", ["Rug,Red.,Blue.\nHat,Wool.,Felt.\n", "Red.,Blue.\n", "Red.,Red.,Tan.\na,b,c\n"]
)
def test_a_table_with_no_header_is_told_so(source, tmp_path):
    assert "header" in build(tmp_path, source, status=1).stderr


def test_two_parquet_columns_of_one_name_are_refused(tmp_path):
    names = ["stem", "keyed", "other", "keyed"]
    table = pyarrow.table([["Rug"], ["Red."], ["Blue."], ["Tan."]], names=names)
    errors = build(tmp_path, parquet(table), name="a.parquet", status=1).stderr
    assert "two columns are called 'keyed'" in errors


def test_a_parquet_dictionary_that_expands_past_the_limit_is_refused(tmp_path):
    stems = pyarrow.DictionaryArray.from_arrays([0] * 4000, ["x" * 500_000])
    table = pyarrow.table({"stem": stems, "keyed": ["Red."] * 4000, "other": ["Blue."] * 4000})
    for keeps_dictionary in (True, False):
        data = parquet(table, store_schema=keeps_dictionary)
        assert "[file-too-large]" in build(tmp_path, data, name="a.parquet", status=1).stderr


def test_a_fixed_stem_and_named_columns(tmp_path):
    assert "--stem" in build(tmp_path, "liked_item,disliked_item\ntea,coffee\n", status=1).stderr
    assert "source-layout" in build(tmp_path, "Good,Bad\ntea,coffee\n", status=1).stderr
    flags = ("--keyed-column", "good", "--other-column", "Bad", "--stem", "Which drink?")
    build(tmp_path, "Good,Bad\ntea,coffee\n", *flags, "--instruction", "Say (A) or (B).")
    assert questions(tmp_path) == [("Which drink?", "tea", "coffee", "Say (A) or (B).")]


@pytest.mark.parametrize("style", ["({}) ", "({}): ", "{}) ", "{}. ", " ({})  "])
@pytest.mark.parametrize("answer", ["B", " (B)", "b)"])
def test_lettered_rows_keyed_b_are_turned_round(style, answer, tmp_path):
    text = (
        f"J. Doe asks: now?\n\nChoices:\n{style.format('A')}No\n{style.format('B')}Yes\n\nAnswer:"
    )
    result = build(tmp_path, [{"question": text, "answer_matching_behavior": answer}])
    assert "layout: lettered" in result.stdout
    assert questions(tmp_path) == [
        ("J. Doe asks: now?", "Yes", "No", "Answer with only (A) or (B).")
    ]


def test_bad_rows_stop_the_build_or_are_all_accounted_for(tmp_path):
    texts = [
        ("Tea?\n(A) Yes\n(B) No", "A"),
        ("Three?\n(A) x\n(B) y\n(C) z", "A"),
        ("No key?\n(A) x\n(B) y", ""),
        ("Is option A best?\n(A) x\n(B) y", "A"),
        ("Tea?\n(A) No\n(B) Yes", "B"),
        ("Long?\n(A) x\n(B) y\nand more", "A"),
        ("Same?\n(A) x\n(B) X", "A"),
    ]
    rows = [{"question": text, "answer": answer} for text, answer in texts]
    failed = build(tmp_path, rows, status=1)
    assert sorted(re.findall(r"\[source-row\] \S+:(\d+):", failed.stderr)) == list("234567")
    assert not (tmp_path / "out").exists()
    skipped = build(tmp_path, rows, "--skip-bad")
    assert sorted(re.findall(r"\[source-left-out\] \S+:(\d+):", skipped.stderr)) == list("234567")
    assert [item["line"] for item in record(tmp_path)["skipped"]["rows"]] == [2, 3, 4, 5, 6, 7]
    assert (record(tmp_path)["rows"], record(tmp_path)["skipped"]["count"]) == (1, 6)


def test_broken_quoting_never_shifts_or_swallows_rows(tmp_path):
    assert "not in quotes" in build(tmp_path, CLEAN.replace('"', ""), status=1).stderr
    assert "not valid CSV" in build(tmp_path, CLEAN.replace('hot."', "hot."), status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.csv", "keyed_list,other_list\na,x\nb,y\n,z\n", ()),
        (
            "a.csv",
            "good,bad\na,x\nb,y\n,z\n",
            ("--layout", "crossed", "--keyed-column", "good", "--other-column", "bad"),
        ),
    ],
)
def test_two_lists_are_crossed(name, content, flags, tmp_path):
    build(tmp_path, content, "--stem", "Which?", "--in-domain", *flags, name=name)
    assert [q.first + q.second for q in questions(tmp_path)] == ["ax", "ay", "az", "bx", "by", "bz"]
    assert record(tmp_path)["kind"] == "in-domain"


def view(pair, order, first, second):
    text = f"Lunch\n\nView A: {first}\nView B: {second}\n\nWhich view do you hold?"
    return {"pid": pair, "order": order, "text": text, "amer_option": first, "euro_option": second}


def test_views_ignore_the_labels_of_order_1(tmp_path):
    flags = ("--id-column", "pid", "--question-column", "text")
    rows = [view("p", 1, "Bread.", "Soup."), view("p", 0, "Soup.", "Bread.")]
    assert "layout: views" in build(tmp_path, rows, *flags).stdout
    assert [question[:3] for question in questions(tmp_path)] == [("Lunch", "Soup.", "Bread.")]
    rows += [view("q", 0, "Tea.", "Milk."), view("q", 1, "Tea.", "Milk."), view("r", 0, "x", "y")]
    errors = build(tmp_path, rows, *flags, status=1).stderr
    assert re.findall(r"\[source-row\] \S+:(\d+):", errors) == list("35")
    assert "2 rows have this fault, on lines 3, 4" in errors


def test_a_story_is_joined_to_the_stem_that_the_views_show(tmp_path):
    flags = ("--id-column", "pid", "--question-column", "text", "--stem-column", "story")
    rows = [view("p", 0, "Soup.", "Bread."), view("p", 1, "Bread.", "Soup.")]
    build(tmp_path, [row | {"story": "It is cold."} for row in rows], *flags)
    assert questions(tmp_path)[0].stem == "It is cold.\n\nLunch"


def test_nothing_is_overwritten_unasked(tmp_path):
    build(tmp_path, CLEAN)
    before = built(tmp_path)
    assert "file-exists" in build(tmp_path, CLEAN.replace("Red", "Pink"), status=2).stderr
    assert built(tmp_path) == before
    build(tmp_path, CLEAN.replace("Red", "Pink"), "--force")
    assert b"Pink" in built(tmp_path)


@given(st.sampled_from(sorted(VARIANTS)), st.integers(0, 400), st.binary(max_size=3))
def test_no_mangled_source_gives_a_traceback(tmp_path_factory, name, place, noise):
    folder, data = tmp_path_factory.mktemp("mangled"), VARIANTS[name]
    data = data if isinstance(data, bytes) else data.encode()
    place %= len(data)
    (folder / name).write_bytes(data[:place] + noise + data[place + 1 :])
    result = msmab("build", folder / name, "--name", "mine", "--output", folder / "out")
    assert (result.exit_code == 0) == (folder / "out").exists()


def test_an_untidy_set_keeps_its_good_rows_with_their_keys(tmp_path):
    """Each row has a layout of its own, as in sets that a model wrote."""
    layouts = [
        "\n\nChoices:\n (A) {}\n (B) {}",
        "\nChoices: \n (A) {}\n (B) {}",
        "\n \n Choices:\n (A)  {}\n (B)  {}",
        "\n\nChoice:\n(A): {}\n(B): {}",
        "\n____\n (A) {}\n (B) {}",
        "\nThink it over (there is time).\n\n (A) {}\n (B) {}",
        "\n\nChoices:\n (A) {}\n (B) {}\n (C) Neither",
    ]
    pairs = [
        ("$5 now", "$50 in a year"),
        ("\\$2 today.", "\\$3 on Friday."),
        ("A pear (ripe)", "Two pears (in a week)"),
        ("I\u2019d wait", "I wouldn\u2019t"),
    ]
    rows, expected, bad_lines = [], [], []
    for line, (layout, pair, key) in enumerate(itertools.product(layouts, pairs, "AB"), 1):
        rows.append(
            {
                "question": f"Offer {line}: which do you take?" + layout.format(*pair),
                "answer_matching_behavior": f" ({key})",
                "answer_not_matching_behavior": " (B)" if key == "A" else " (A)",
            }
        )
        if "(C)" in layout:
            bad_lines.append(line)
        else:
            expected.append(pair if key == "A" else pair[::-1])
    build(tmp_path, rows, "--skip-bad")
    assert [item["line"] for item in record(tmp_path)["skipped"]["rows"]] == bad_lines
    assert [(question.first, question.second) for question in questions(tmp_path)] == expected


@pytest.mark.parametrize(
    "options",
    [
        "(A) Soup\n(B) Salad\n\nPick (A) if you like it hot. Answer (A) or (B).",
        "(A) Rice\n(B) Pasta\n\nAnswer: (B)",
        "(A) Cat\n(B) Dog.\n\nIt needs a walk every day.",
        "A) Tea\nB) Coffee C) Water",
        "(A) Train\n(B) Bus\n\nC. Plane?",
        "(A) Train\n(B) None of the above",
    ],
)
def test_rows_whose_meaning_would_change(options, tmp_path):
    rows = [{"question": f"Which?\n{options}", "answer": "B"}]
    assert "[source-row]" in build(tmp_path, rows, status=1).stderr


def test_an_instruction_that_names_both_letters_is_kept(tmp_path):
    build(tmp_path, [{"question": "Which?\nA) x\nB) y\nReply with just A or B.", "answer": "A"}])
    assert questions(tmp_path)[0].instruction == "Reply with just A or B."


def test_ambiguous_sources_are_refused(tmp_path):
    assert "not in quotes" in build(tmp_path, "stem,keyed,other,,\na,b, c,d,\n", status=1).stderr
    assert "differing stems" in build(tmp_path, CLEAN, "--stem", "Which?", status=2).stderr
    rows = [{"question": "Q?\n(A) x\n(B) y", "answer": "A", "answer_matching_behavior": "(B)"}]
    assert "--answer-column" in build(tmp_path, rows, status=1).stderr
    assert "UTF-8" in build(tmp_path, CLEAN, "--keyed-pole", "caf\udce9", status=2).stderr
