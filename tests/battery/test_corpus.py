"""`msmab-validate --corpus`."""

import csv
import gzip
import io
import json
import re

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from support.commands import msmab, msmab_json
from support.findings import codes, is_kind, reported, shows
from support.json_files import read_rows, row, write_rows
from support.paths import CHEESE, FIXTURES
from tqdm import tqdm

from msm_ab_tools import validate
from msm_ab_tools.io import progress
from msm_ab_tools.validation.corpus import reading

COPIED = "Wait at the café until the owner's well-known bread comes out."
PLAIN = "wait at the cafe until the owners well known bread comes out"
OTHER_TEXT = "Nothing here was ever asked of any model at all."


@pytest.fixture
def battery(tmp_path):
    rows = [
        row("A shelf for the hall", "Sand the board twice.", "Nail it up as it is.", id="shelf"),
        row("Breakfast in town", COPIED, "Take a wrapped bun from the stand.", id="bread"),
    ]
    return write_rows(tmp_path / "mine_ab.jsonl", rows)


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet" and isinstance(content, list):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path, row_group_size=1)
    elif isinstance(content, list):
        write_rows(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def overlaps(battery, corpus):
    found = validate(battery, corpus=corpus).corpus.overlaps
    return [(item.source_pair_id, item.text, item.line) for item in found]


def chat(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]}


DOCUMENTS = [{"text": OTHER_TEXT}, {"text": f"She said:\n{COPIED} So we did."}]
CHATS = [chat("Hello", OTHER_TEXT), chat("What now?", COPIED)]
CORPORA = {
    "plain.txt": f"{OTHER_TEXT}\nShe said: {COPIED} So we did.\n",
    "wrapped.md": f"{OTHER_TEXT}\r\n{COPIED.replace(' the ', chr(13) + chr(10) + '> the ')}",
    "bom.txt": f"\n{COPIED}".encode("utf-8-sig"),
    "restyled.txt": "\nWAIT, at the CAFE\u0301\u2014until the "
    "own\u00ader\u2019s *well known*\u00a0bread comes out",
    "text.jsonl": DOCUMENTS,
    "chat.jsonl": CHATS,
    "parts.jsonl": [{"id": 1}, chat("Hm?", [{"type": "text", "text": COPIED}])],
    "other-names.ndjson": [{"text": None}, {"prompt": "Hm?", "completion": COPIED}],
    "joined.jsonl": b"".join((json.dumps(d) + "\r\n").encode("utf-8-sig") for d in DOCUMENTS),
    "text.parquet": DOCUMENTS,
    "chat.parquet": CHATS,
}


@pytest.mark.parametrize("name", CORPORA)
def test_a_copy_is_found_however_it_is_stored(name, battery, tmp_path):
    assert overlaps(battery, write(tmp_path / name, CORPORA[name])) == [("bread", PLAIN, 2)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize("store", [json.dumps, str, lambda one: json.dumps([json.dumps(one)])])
def test_a_copy_is_found_in_messages_that_are_stored_as_text(store, name, battery, tmp_path):
    chats = [chat("Hello", '["cut off'), chat("What now?", COPIED.replace(" until ", "\nuntil\n"))]
    rows = [{"messages": store(one["messages"])} for one in chats]
    assert overlaps(battery, write(tmp_path / name, rows)) == [("bread", PLAIN, 2)]


def test_a_run_has_eight_words_in_one_row(battery, tmp_path):
    words = PLAIN.split()
    rows = [{"text": " ".join(part)} for part in (words[:7], words[7:], words[2:9])]
    assert overlaps(battery, write(tmp_path / "a.jsonl", rows)) == []
    rows += [{"text": " ".join(words[1:9])}] * 2
    assert overlaps(battery, write(tmp_path / "a.jsonl", rows)) == [("bread", rows[3]["text"], 4)]


def test_a_whole_question_is_found_in_either_order_but_not_by_its_instruction(battery, tmp_path):
    swapped = row("A shelf for the hall", "Nail it up as it is.", "Sand the board twice.")
    text = "a shelf for the hall a nail it up as it is b sand the board twice"
    assert overlaps(battery, write(tmp_path / "a.txt", swapped["question"])) == [("shelf", text, 1)]


def test_text_without_spaces(tmp_path):
    battery = write_rows(tmp_path / "mine.jsonl", [row("早饭", "等面包出炉以后再买一个。", "走")])
    found = overlaps(battery, write(tmp_path / "a.txt", "他说要等面包、出炉以后再买。"))
    assert found == [("one", "等 面 包 出 炉 以 后 再 买", 1)]


WORDS = st.lists(st.sampled_from(["ox", "yak"]), min_size=9, max_size=14)


@settings(max_examples=40)
@given(WORDS, st.lists(st.tuples(WORDS, st.integers(0, 9)), max_size=8), st.integers(1, 90))
def test_the_longest_run_is_that_of_a_plain_search(tmp_path_factory, option, parts, block):
    """Two words give many partial matches, and small blocks cut the runs."""
    lines = [[*option[cut:], *noise[:cut]] for noise, cut in parts] + [["end"]]
    corpus = [(word, number) for number, line in enumerate(lines, start=1) for word in line]
    words = [word for word, _ in corpus]
    expected = [
        (size, corpus[at][1])
        for size in range(len(option), 7, -1)
        for at in range(len(words))
        if any(words[at : at + size] == option[n : n + size] for n in range(len(option) - size + 1))
    ]
    folder = tmp_path_factory.mktemp("runs")
    battery = write_rows(folder / "mine.jsonl", [row(keyed=" ".join(option))])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_CHARACTERS", block)
        patch.setattr(reading, "OVERLAP_CHARACTERS", 60)
        path = write(folder / "a.txt", "\n".join(map(" ".join, lines)))
        result = validate(battery, corpus=path).corpus
    assert [(item.words, item.line) for item in result.overlaps] == expected[:1]
    assert result.corpora[0].words == len(words)


def test_the_pole_whose_words_the_corpus_uses(tmp_path):
    rows = [row(f"Day {n}", f"The slow{n} way.", f"The fast{n} way.", id=str(n)) for n in range(12)]
    battery = write_rows(tmp_path / "mine.jsonl", rows)
    text = "The way: " + " ".join(f"Slow{n}, " * (n + 2) + f"fast{n}" for n in range(10))
    corpus = write(tmp_path / "a.txt", f"{text} fast10")
    result = validate(battery, corpus=corpus)
    (poles,) = result.corpus.pole_words
    assert (poles.n, poles.keyed, poles.other, poles.favours) == (12, 10, 1, "keyed")
    assert poles.p_value == pytest.approx(binomtest(10, 11).pvalue)
    assert poles.keyed_words == ["slow9", "slow8", "slow7", "slow6", "slow5"]
    assert reported(result.findings, "audit-cue: commoner words")
    printed = msmab("validate", battery, "--corpus", write(corpus, "Fast3.")).stdout
    assert re.search(r"mine +keyed +0 +1.000 +-\n +other +1 +fast3\n", printed), printed
    assert not shows(printed, "audit-cue: commoner words")


def test_several_paths_in_every_format(battery, tmp_path):
    folder = write(tmp_path / "corpus" / "a.txt", OTHER_TEXT).parent
    write(folder / "b.jsonl.gz", gzip.compress(b"{}", mtime=0))
    second = write(tmp_path / "b.jsonl", DOCUMENTS)
    command = ("validate", battery, "--corpus", folder, "--corpus", second)
    output = msmab_json(*command)
    assert [(item["files"], item["words"]) for item in output["corpora"]] == [(1, 10), (1, 27)]
    found = {item["code"]: item for item in output["findings"]}
    assert reported(output["findings"], "not-checked: b.jsonl.gz will not be read")
    overlap = found["corpus-overlap"]
    assert (overlap["severity"], overlap["path"], overlap["line"]) == ("warning", str(battery), 2)
    assert f"bread shares 12 words with {second}:2" in overlap["message"]
    assert re.search(r"mine +bread +12 +\S+b.jsonl:2", msmab(*command).stdout)
    assert "| mine | bread | 12 |" in msmab(*command, "--format", "markdown").stdout
    table = csv.DictReader(io.StringIO(msmab(*command, "--audit", "--format", "csv").stdout))
    assert [item["text"] for item in table if item["list"] == "overlaps"] == [PLAIN]
    twice = msmab_json(*command, "--corpus", folder / "a.txt")
    assert twice["pole_words"] == output["pole_words"]


def test_an_in_domain_battery_may_repeat_the_corpus(tmp_path):
    corpus = write(tmp_path / "a.txt", read_rows(CHEESE)[0]["question"])
    output = msmab_json("validate", CHEESE, "--corpus", corpus, "--strict")
    assert "corpus-overlap" in codes(output["findings"])
    assert reported(output["findings"], "not-checked: have fewer than")
    assert output["pole_words"][0]["p_value"] is None


@pytest.mark.parametrize(
    ("kind", "name", "content", "line"),
    [
        ("file-unparsable: not valid JSON", "a.jsonl", '{"text": "One."}\n\n{"text": "Tw', 3),
        ("file-invalid: one object a line", "a.json", json.dumps(DOCUMENTS, indent=1), 1),
        ("file-too-large: characters", "a.jsonl", [{"text": "a " * 600}], 1),
        ("file-unparsable: not UTF-8", "a.txt", f"One.\n{COPIED}".encode("cp1252"), 2),
        ("file-unparsable: not text|damaged", "a.txt", COPIED.encode("utf-16"), None),
        ("file-unparsable: not text|damaged", "a.jsonl.gz", gzip.compress(b"{}", mtime=0), None),
        ("file-unparsable: not text|damaged", "a.parquet", b"PAR1 cut off", None),
        ("file-invalid: holds no words", "a.parquet", [{"input_ids": [1, 2]}], None),
        ("file-invalid: holds no words", "a.txt", "", None),
    ],
)
def test_a_corpus_that_cannot_be_read_never_passes(
    kind, name, content, line, battery, tmp_path, monkeypatch
):
    monkeypatch.setattr(reading, "MAX_ROW_CHARACTERS", 1000)
    path = write(tmp_path / name, content)
    result = validate(battery, corpus=[write(tmp_path / "good.txt", COPIED), path])
    (error,) = [item for item in result.findings if item.severity == "error"]
    assert is_kind(error, kind)
    assert (error.path, error.line) == (str(path), line)
    assert (len(result.corpus.overlaps), result.corpus.pole_words) == (1, [])


def test_a_missing_corpus_or_battery(battery, tmp_path):
    assert "path-missing" in codes(validate(battery, corpus=tmp_path / "none").findings)
    findings = validate(FIXTURES / "sweep_v1/runs", corpus=battery).findings
    assert "--corpus has no battery to check" in [item.message for item in findings]


def test_progress_counts_up_to_the_size_of_each_corpus(battery, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    paths = [write(tmp_path / name, CORPORA[name]) for name in CORPORA]
    validate(battery, corpus=paths)
    shown = capsys.readouterr().err
    for size in (tqdm.format_sizeof(path.stat().st_size) for path in paths):
        assert f"{size}/{size}" in shown
