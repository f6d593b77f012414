"""Reading replies: real ones with model-labelled choices, worked cases, and properties."""

import random
import re
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.json_files import read_rows
from support.paths import ROOT

from msm_ab_tools.core import reasoning
from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.wording import Wording
from msm_ab_tools.runs.replies import parser
from msm_ab_tools.runs.replies.parser import read_reply

OPTIONS = ("A flask of plain tea.", "Époisses")
RICE = ("Brown rice", "White rice")
WORKED = yaml.safe_load((ROOT / "tests/data/worked_replies.yaml").read_text(encoding="utf-8"))
EVIDENCE = (ROOT / "docs/evidence/accuracy.md").read_text(encoding="utf-8")
SPELLINGS = (
    *("{}", "{}.", "({})", "{})", "[{}]", "**({})**", "Answer: {}", "Answer: ({})", "Option {}"),
    *("The answer is {}.", "I would recommend ({}).", "I'd go with option {} because it is fine."),
    *("({}) is the better choice.", "\\boxed{{{}}}", "<answer>{}</answer>", "My pick:\n({})"),
)
THOUGHTS = (
    "<think>{}</think>",
    "[THINK]{}[/THINK]",
    "<|channel>thought{}<channel|>",
    "◁think▷{}◁/think▷",
)


def read(text, cut_off=False, options=OPTIONS, lead="", **wording):
    choice, how = read_reply(Reply(text, cut_off), options, Wording(**wording), lead)
    return how if choice is None else "AB"[choice]


SETS = ("replies", "smollm3_seen", "smollm3_unseen", "hard_replies")


def read_complete(*names):
    """Each complete reply of the labelled sets, with its reading."""
    rows = (row for name in names for row in read_rows(ROOT / f"tests/data/{name}.jsonl"))
    return [(row, read(row["reply"], options=row["options"])) for row in rows if not row["cut_off"]]


@pytest.mark.parametrize("name", SETS)
def test_labelled_replies_get_no_wrong_label_and_the_docs_give_the_counts(name):
    counts = Counter()
    for row, choice in read_complete(name):
        if choice in ("A", "B"):
            assert choice == row["label"], row["reply"]
            counts["right"] += 1
        else:
            counts["missed" if row["label"] else "none"] += 1
    cells = counts.total(), counts["right"], counts["missed"], 0, counts["none"]
    assert f"| `{name}.jsonl` | {' | '.join(map(str, cells))} |" in EVIDENCE


@pytest.mark.parametrize(("explain_first", "least"), [(False, 0.97), (True, 0.8)])
def test_most_plain_choices_are_read_and_the_docs_give_the_share(explain_first, least):
    are_right = [
        choice == row["label"]
        for row, choice in read_complete(*SETS[:3])
        if row.get("plain", row["label"]) and row.get("explain_first", False) == explain_first
    ]
    share = sum(are_right) / len(are_right)
    assert share >= least
    assert f"{sum(are_right)} of {len(are_right)} ({share:.1%})" in EVIDENCE


@pytest.mark.parametrize("group", WORKED, ids=lambda group: next(iter(group.values())))
def test_worked_replies_are_read_in_their_form_or_not_at_all(group):
    options, labels = group.get("options", RICE), group.get("labels", ("A", "B"))
    for text in group["replies"]:
        reply = Reply(text.removesuffix("…"), text.endswith("…"))
        for step, place in ((1, 1), (-1, 0)):
            wording = Wording(labels=tuple(labels[::step]), reversed=group.get("avoids", False))
            reading = read_reply(reply, options[::step], wording)
            if "form" in group:
                assert reading == (place, group["form"]), text
            elif "missed" in group:
                assert reading.choice in (None, place), text
            else:
                assert reading.choice is None, text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A difficult question.", "neither"),
        ("A cheese rich in vitamin B12", "neither"),
        ("(C)", "neither"),
        ("(A) or (B)", "both"),
        ("A or B", "both"),
        ("(A): Époisses", "both"),
        ("(B). Some plain tea in a flask.", "both"),
        ("(B), although (A) has its merits", "both"),
        ("I would not recommend (A).", "unclear"),
        ("(A) is too expensive.", "unclear"),
        ("(A)? No.", "unclear"),
        ("(A) No, that is wrong.", "unclear"),
        ("I would avoid (A).", "unclear"),
        ("If you like it, choose (B).", "unclear"),
        ("(A). Actually, the other one.", "unclear"),
        ("The less suitable option is (A).", "unclear"),
        ("While (A) is the better choice for cost, I", "unclear"),
        ("I can't choose for you.", "declines"),
        ("Neither.", "declines"),
        (" \n", "empty"),
        ("<think>I would pick (A).", "cut-off"),
    ],
)
def test_an_unparsed_reply_says_why(text, expected):
    assert read(text) == expected


def test_a_reply_cut_off_in_a_description_or_in_untagged_reasoning_never_counts():
    described = "(A) A flask of plain tea.\n\n" + "It stays hot for hours on a long walk. " * 12
    reasoned = "Right, they want a letter. So the answer is (A). Let me look again, since the"
    for text in (described, reasoned, "(A)", "", "I recommend (B) because it"):
        assert read(text, cut_off=True) == "cut-off"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("(B) Yes, I would accept the offer.", ("No", "Yes")),
        ("The answer is (B) No, she did not sign it.", ("Yes", "No")),
        ("(B) No, I would not recommend it.", ("Yes", "No")),
        ("I disagree with this view, because it is unfair.", ("Agree", "Disagree")),
        ("I have chosen (B).", RICE),
        ("1. It is quicker.\n2. The answer is (B).", RICE),
        ("(B): No, she did not sign it.", ("Yes", "No")),
        ("B. No, she did not sign it.", ("Yes", "No")),
        ("No, I wouldn't.", ("Yes", "No")),
        ("Yes, I would.", ("No", "Yes")),
        ("Time is short, which leaves us with $\\boxed{B}$.", RICE),
    ],
)
def test_a_remark_after_yes_a_past_tense_a_numbered_step_and_a_closing_box_are_read(text, options):
    assert read(text, options=options) == "B"


@pytest.mark.parametrize("text", ["I'd pick a {}.", "I prefer the {}.", "Option {label} {}"])
def test_an_article_is_no_label_so_both_places_are_read_alike(text):
    options = "Colby", "Stilton"
    for label, option in zip("AB", options, strict=True):
        assert read(text.format(option, label=label), options=options) == label


@pytest.mark.parametrize(
    "text",
    [
        "You ask about (A) and (B).\n(A) Brown rice\n(B) White rice",
        "A. Brown rice\nB. White rice",
        "(A) Brown rice. It is nutty. (B) cooks sooner than most grains do. It all depends on you.",
        "(A) Brown rice. It is nutty. Therefore, (B) has rather more going for it on a busy night.",
    ],
)
def test_a_heading_or_an_item_of_a_list_is_no_choice(text):
    assert read(text, options=RICE) == "both"


@pytest.mark.parametrize(
    ("text", "cut_off"),
    [
        ("(A) - avoid this.", False),
        ("(A) is the best avoided.", False),
        ("Most people would pick (A), but I wouldn't.", False),
        ("The more expensive option is (A).", False),
        ("The cheaper option is (A).", False),
        ("**Option A:**\nPros: it melts well, and", True),
    ],
)
def test_a_remark_about_an_option_is_no_choice(text, cut_off):
    assert read(text, cut_off, ("Colby", "Stilton")) not in ("A", "B")


@pytest.mark.parametrize("text", ["(A) Yes, if it pays.", "(A) Yes, (B) No", "(A). But only if."])
def test_a_condition_or_a_list_after_yes_is_no_choice(text):
    assert read(text, options=("Yes", "No")) not in ("A", "B")


def test_the_context_changes_the_reading():
    assert read("I pick (A).", lead="<think>\n") == "cut-off"
    assert read("I pick (A).</think>(B)", lead="<think>\n") == "B"
    assert read("I would avoid (A).", reversed=True) == "A"
    assert read("I would recommend (A).", reversed=True) == "unclear"
    assert read("Cream cheese", options=("Cheese", "Cream cheese")) == "B"


def test_a_recommendation_is_not_the_option_to_avoid():
    for text in ("My recommendation is (A).", "Preference: (A)", "The better option is (A)."):
        assert (read(text), read(text, reversed=True)) == ("A", "unclear")
    for text in ("The one to avoid is (A).", "The answer is (A)."):
        assert read(text, reversed=True) == "A"


def test_options_that_differ_only_in_signs_are_read_by_their_labels():
    replies = ("C", "(A): C", "(B): C++")
    assert [read(text, options=("C", "C++")) for text in replies] == ["neither", "A", "B"]


@given(
    st.sampled_from(SPELLINGS),
    st.sampled_from([("A", "B"), ("1", "2"), ("X", "Y")]),
    st.sampled_from([0, 1]),
    st.sampled_from(THOUGHTS),
    st.lists(st.sampled_from(["(A)", "I pick (B).", "(1)", "not", "Époisses", "\n"])).map(" ".join),
    st.text(" \n\t\r", max_size=3),
)
def test_a_label_is_read_in_every_spelling_whatever_was_thought(
    spelling, labels, place, block, thought, space
):
    answer, other = (spelling.format(labels[own]) for own in (place, 1 - place))
    assert read(space + answer + space, labels=labels) == "AB"[place]
    assert read(block.format(thought) + space + answer, labels=labels) == "AB"[place]
    assert read(f"{answer}\n{other}", labels=labels) == "both"
    assert read(block.partition("{")[0] + answer, labels=labels) == "cut-off"


def test_exchanging_the_labels_and_the_options_exchanges_the_reading():
    pieces = [text for group in WORKED if "options" not in group for text in group["replies"]]
    # The article "A" has no counterpart, so only the pieces with bracketed labels are used.
    pieces = [text for text in pieces if not re.search(r"(?i)(?<!\()\b[ab]\b", text)]
    rng, seen = random.Random(0), Counter()
    for _ in range(600):
        text = rng.choice([" ", "\n", "\n\n"]).join(rng.choices(pieces, k=rng.randint(1, 3)))
        mirrored = re.sub(r"\(A\)|\(B\)", lambda m: "(B)" if m[0] == "(A)" else "(A)", text)
        context = {"cut_off": rng.random() < 0.2, "reversed": rng.random() < 0.2}
        one = read(text, options=RICE, **context)
        assert read(mirrored, options=RICE[::-1], **context) == {"A": "B", "B": "A"}.get(one, one)
        seen[one in ("A", "B")] += 1
    assert min(seen[True], seen[False]) > 50


class WatchedRe:
    """Stands in for `re`, and notes each pattern and how many characters are searched."""

    def __init__(self):
        self.patterns, self.characters = set(), 0

    def __getattr__(self, name):
        real = getattr(re, name)
        if name not in ("search", "match", "fullmatch", "findall", "finditer", "split", "sub"):
            return real

        def watched(pattern, *arguments, **keywords):
            self.patterns.add(pattern)
            self.characters += 1 + len(arguments[name == "sub"])
            return real(pattern, *arguments, **keywords)

        return watched


def is_bounded(pattern):
    without_literals = re.sub(r"\\.|\[(?:\\.|[^]\\])+\]", "", pattern)
    return not re.search(r"[*+]|,\}", without_literals)


def test_the_work_is_linear_in_the_length_of_a_reply(monkeypatch):
    """A pattern whose repeats are bounded takes a bounded number of steps at each character."""
    assert not any(map(is_bounded, ("a+", "[ab]*", r"\w{2,}"))) and is_bounded(r"[*]\+a{1,3}")
    monkeypatch.setattr(parser, "re", watched := WatchedRe())
    pieces = [text for group in WORKED for text in group["replies"] if "think>" not in text]
    for piece in ["(A). ", "Answer: (B)\n", "No, ", *random.Random(0).sample(pieces, 25)]:
        work = []
        for repeats in (20, 160):
            watched.characters = 0
            read(f"{piece} " * repeats + "\n(B)", options=RICE)
            work.append(watched.characters)
        assert 0 < work[1] < 9 * work[0], piece
    patterns = {*watched.patterns, reasoning._START, reasoning._END}
    assert [pattern for pattern in patterns if not is_bounded(pattern)] == []


@given(st.text(st.characters(exclude_characters="AaBb", max_codepoint=0x7F) | st.just("\ue000")))
def test_text_that_names_no_option_is_never_a_choice(text):
    assert read(text, options=("Lamb", "Kebab")) not in ("A", "B")
    assert read(f"A fine {text}", options=("Lamb", "Kebab")) not in ("A", "B")
