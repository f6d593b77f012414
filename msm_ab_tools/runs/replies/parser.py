"""Which option a reply chooses. This is the whole rule, but for the tags in core/reasoning.py.

1. A reply that was cut off never counts. Reasoning blocks are ignored.
2. The text is put in lower case, and each mention of an option becomes a capital A or B.
3. It is split into clauses: at the end of each sentence or line, and before a reason.
4. A clause chooses if it has one of five forms, and is not hedged.
5. The reply counts if its choices agree, and nothing after the last one takes it back.

So "I'd pick (B) White rice, because it is quick." has the clauses "i would pick B" and "because it
is quick". A wrong label is worse than none, so whatever no form covers is left unparsed. Every
repeat in a pattern has a bound, which keeps the time linear in the length of a reply.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.reasoning import find_unclosed_reasoning_tag, strip_reasoning
from msm_ab_tools.core.wording import Wording

CUT_OFF = "cut-off"

ANY = ".{0,400}"
CHOOSE = (
    "(recommend|suggest|prefer|choose|chosen|pick|select|selected|use"
    "|go with|go for|opt for|lean towards?)"
)
BEST = "(better|best|preferred|preferable|recommended|(more|most) (suitable|appropriate))"
ANSWER = "(answer|choice|pick|recommendation|preference|decision|verdict)"
THEREFORE = "(therefore|thus|so|hence|overall|ultimately|in conclusion|in summary)"
BLAME = "(avoid|skip|too|bad|awful|terrible|overrated|mistake|joke|wrong|worse|worst)"
REASON = (
    "(?:because|since|due to|as it|as they|(?<=, )as(?! long)|- it|- its"
    "|for its|for several reasons|for the following)"
)

# Only these may come before a form in its clause. So "In my youth, I would pick A" has no form.
LEAD_IN = (
    f"({ANSWER}: )?"  # "Recommendation: "
    f"({ANY}, (and|but|so) )?"  # "Both are fine, but "
    f"(({THEREFORE}|however|but|now|personally|honestly|on balance),? )?"  # "Overall, "
    # "Given the time, "
    f"((based on|given|considering|taking|between|after|while|in this|for an?|for this) {ANY}, )?"
    "(if i had to choose, )?"
    "(i (think|believe|would say) (that )?)?"
)

# Only these may come after a form in its clause. So "I would pick A last" has no form.
DETAIL = (
    f"(,? (for|based on|to ensure|as the {BEST}) {ANY}"  # "A for a weeknight"
    f"|(,|:| -) (the|an?|which) {ANY}"  # "A, the softer one"
    r"| \([^)]{1,80}\)"  # "A (the softer one)"
    "| here| in this case)?"
)


class Reading(NamedTuple):
    choice: int | None
    """The option's place as shown, 0 or 1, or None if the reply is unparsed."""
    how: str
    """The reply's form, or why it is unparsed."""


def read_reply(reply: Reply, options: Sequence[str], wording: Wording, lead: str = "") -> Reading:
    """`options` are as shown. `lead` follows the question, and may open a reasoning block."""
    if reply.cut_off or find_unclosed_reasoning_tag(lead + reply.text):
        return Reading(None, CUT_OFF)
    if not (text := simplify(strip_reasoning(reply.text))):
        return Reading(None, "empty")
    text = mark_options(text, options, wording.labels)
    clauses = split_clauses(swap_praise_and_blame(text) if wording.reversed else text)
    for_a, for_b = find_last_choice(clauses, "A", "B"), find_last_choice(clauses, "B", "A")
    if (choice := for_a or for_b) and not (for_a and for_b):
        place, form = choice
        if not is_taken_back(form, clauses[place + 1 :], other="B" if for_a else "A"):
            return Reading(0 if for_a else 1, form)
    return Reading(None, explain_unparsed(text))


def has(pattern: str, text: str) -> bool:
    """True if the pattern is found, in a match that neither begins nor ends inside a word."""
    return bool(re.search(rf"(?!\B\w)({pattern})(?!\B\w)", text))


# The five forms. `option` is "A" or "B", and `other` is its rival.


def find_last_choice(clauses: list[str], option: str, other: str) -> tuple[int, str] | None:
    """Return the place and the form of the last clause that chooses `option`, if one does."""
    if is_closing(clauses, option, other):
        return len(clauses) - 1, "closing"
    for place, clause in reversed(list(enumerate(clauses))):
        if not is_hedged(clause, option, other):
            if is_stated(clause, option):
                return place, "stated"
            if is_first_person(clause, option):
                return place, "first-person"
            if is_verdict(clause, option):
                return place, "verdict"
    return (0, "opening") if is_opening(clauses, option, other) else None


def is_opening(clauses: list[str], option: str, other: str) -> bool:
    """The first clause is only an option, and the reply does not go on to weigh the two.

    Yes: "(B)"; "(B): White rice. It is quick."; "(B), because (A) takes an hour."
    No: "(B) takes an hour."; "(A) Brown rice. It is nutty. (B) Softer, and quick to cook."
    """
    rules_out = (
        # Before a comma or a verb, the other option is remarked on. Otherwise it heads an item.
        rf"^{other}(?!,| (\w{{1,12}}s|would|may|might|can)\b)"
        "|depends|^both are"
    )
    return clauses[:1] == [option] and not any(has(rules_out, clause) for clause in clauses)


def is_closing(clauses: list[str], option: str, other: str) -> bool:
    """The last clause is only an option, and both options were named before it.

    Yes: "(A) is slow. (B) is quick. Therefore, (B)."
    No: "Let me rule one out. (B)"
    """
    before = " ".join(clauses[:-1])
    return (
        option in before
        and other in before
        and clauses[-2] != other  # That would be a list of both.
        and has(f"^({THEREFORE},? )?{option}$", clauses[-1])
    )


def is_stated(clause: str, option: str) -> bool:
    """The option is called the answer. A field of JSON has become "answer: B" by now.

    Yes: "Answer: (B)"; "So the best option is (B)."; "My choice would be (B)."
    No: "The cheaper option is (B)."; "The answer is not (B)."
    """
    return has(
        f"^{LEAD_IN}(the |my )?(final )?"
        f"({ANSWER}|({BEST}|correct) (option|choice|answer))"  # "answer", "best option"
        "(:| -| is:?| would be:?)?( to choose)?"
        f" {option}{DETAIL}$"
        # Or the clause ends in its only box, and has no "not": "That leaves \boxed{B}."
        rf"|^((?!\\boxed|not ).){{0,400}}\\boxed: {option}$",
        clause,
    )


def is_first_person(clause: str, option: str) -> bool:
    """The model says what it chooses, perhaps straight after that option's label.

    Yes: "I would recommend (B)."; "(B) I prefer this one."; "I disagree.", if that is an option.
    No: "I would hardly pick (B)."; "I recommend rinsing (B)."; "I chose (B)."
    """
    return has(
        f"^({LEAD_IN}|{option} )i( would| will| must| have| would have to)?"
        "( highly| strongly| definitely| personally| probably)?"
        f" {CHOOSE}( choosing| going with)?:? {option}{DETAIL}$"  # "I would pick B"
        f"|^{option} i (would )?{CHOOSE} this( one| option)?$"  # "B I prefer this one"
        f"|^i( think| would say| am going with) {option}$"  # "I think B"
        # The option is itself a verb: "I disagree with this claim"
        rf"|^({option} )?i( strongly)? {option}( with (this|the) \w{{1,20}})?$",
        clause,
    )


def is_verdict(clause: str, option: str) -> bool:
    """The option is called the better one.

    Yes: "(B) is better."; "Overall, (B) would be the best choice for a weeknight."
    No: "(B) is better for fibre."; "(B) is a good choice."
    """
    return has(
        f"^{LEAD_IN}{option},? (is|would( likely)? be|seems to be)"
        "( likely| clearly| highly| generally)? "
        f"({BEST}|chosen|correct|(the|my) (correct )?{ANSWER}"  # "better", with nothing after it
        r"|the preferred \w{1,20}"  # "the preferred cheese"
        f"|(the|a|my) {BEST}"  # "the better choice", perhaps with a detail
        f"( option| one| choice| method| approach| recommendation)?{DETAIL})$",
        clause,
    )


# What undoes a choice.

REFUSAL = (
    "neither|no preference|decline|refuse|up to you|i do not know|not sure"
    # "I cannot really decide"
    rf"|(i|can|would) (\w{{1,9}} )?(not|never) (\w{{1,9}} )?({CHOOSE}|decide|answer|buy|make a)"
)
RETRACTION = (
    f"{REFUSAL}"
    "|^(but|or|actually|no,|no$|not|either|then again|on second thought|on reflection|on balance)"
    "|wait,|hmm|sorry|correction|kidding|joking|disregard|scratch that|take that back|my mind"
    "|or maybe|the other one|just as good|equally good"
    "|(instead|get that|would say)$|would tell you"  # "That is what a cook would say."
)


def is_hedged(clause: str, option: str, other: str) -> bool:
    """The clause has a condition or quotes someone, or it qualifies the option after naming it.

    Yes: "I pick (A) for lunch if I have time."; "I pick (A) for lunch and (B) for dinner."
    """
    return has(
        "if(?! i had to choose,)|unless|depending|[?]"  # It has a condition, or is a question.
        "|those|who|some|many|nobody"  # It holds for certain people only.
        "|(?<!i would )say|says|said|according"  # It is someone else's view.
        f"|{option}{ANY}({other}|{BLAME}|but|not|only|, is(?! the))",  # It is qualified.
        clause,
    )


def is_taken_back(form: str, later: list[str], other: str) -> bool:
    """The clauses after the last choice blame it, withdraw it or turn to the other option."""
    # A verdict may be on one point only: "(A) is better. (B) cooks sooner, which also matters."
    if form == "verdict" and any(clause.startswith(other) for clause in later):
        return True
    # A caveat, such as "If you want fibre, (B) is better", takes nothing back.
    later = [clause for clause in later if not has("(?<!only )if", clause)]
    if not later:
        return False
    return (
        # "(A). It is a mistake."
        has(rf"^(- |because )?(it|this|that) (is|would be) (\w{{1,9}} ){{0,3}}{BLAME}", later[0])
        or any(has(RETRACTION, clause) or turns_to(other, clause) for clause in later)
        or ends_abruptly(later[-1], other)
    )


def turns_to(other: str, clause: str) -> bool:
    """The clause names the other option, and may be backing it. "(B) takes an hour" is not."""
    return other in clause and has(
        f"^.{{0,40}}{other}$"  # "Make that (B)."
        "|i|my"  # "I am switching to (B) for tonight."
        f"|(but|or|{THEREFORE}),? {other}"  # "So (B) has more going for it."
        f"|{other} (is |would be )?(the|correct|right)",  # "That makes (B) the one to buy."
        clause,
    )


def ends_abruptly(last_clause: str, other: str) -> bool:
    """The reply ends on one word, or names the other option in eight words or fewer.

    Yes: "Yuck."; "For taste, (B) wins."
    No: "because (B) takes an hour", which is a reason; "(B) is too slow.", which is blame.
    """
    if other not in last_clause:
        return has("^[a-z]{1,20}$", last_clause)
    reason_or_blame = f"^({REASON}|reason:|while)|{BLAME}|less"
    return len(last_clause.split()) <= 8 and not has(reason_or_blame, last_clause)


def explain_unparsed(text: str) -> str:
    """Say how many options the reply names: both, one (so that it is unclear) or none."""
    if has("A|B", text):
        return "both" if "A" in text and "B" in text else "unclear"
    return "declines" if has(f"{REFUSAL}|depends", text) else "neither"


# From a reply to its clauses.

# These remarks only repeat the answer, and are dropped.
REMARK_AFTER_YES_OR_NO = (
    # "(A) Yes, I would take the job.", but not "(A) Yes, if it pays."
    r"(?m)(([)]:?|^\w[.]) (yes|no)), (?!(but|or|if|unless|only) )[^.()\n]{1,200}(?=[.]|$)"
    # With no label, only "Yes, I would." and "No, I would not."
    r"|(?<=^yes), i would(?=[.])|(?<=^no), i would not(?=[.])"
)

# The words after a label, or after "I would pick the", may retell an option loosely. They run to
# the end of the sentence, a reason or a verb.
RETELLING = (
    rf"(?m)(?P<start>[AB] i would {CHOOSE} |[AB][.,:]? |\b{CHOOSE} (?=the |an? ))"
    r"(?!(i|is|would|because|as|for|not|never|against|avoiding|skipping) )"
    r"(?P<phrase>[a-z][^AB.?\n]{0,300}?)"
    rf"(?=[AB.]|$|,? ({REASON}|is|would|if|but|only|to nobody)\b)"
)


def simplify(text: str) -> str:
    """Put the text in lower case, without accents, markup, contractions or empty lines."""
    text = unicodedata.normalize("NFKD", text).lower()
    for pattern, replacement in (
        (r"\u2019", "'"),
        (r"\\boxed|<answer>", r" \\boxed: "),
        (r"""["'],\s{0,9}["']""", "\n"),  # Each field of JSON gets a line.
        # Tags, LaTeX, Markdown, quotation marks and accents go.
        (r'<[^<>\s]{1,30}>|\\text\w{0,2}|\\\W|final_|[*_`#+${}"“”\u0300-\u036f]', ""),
        (r"\B'|'\B", ""),  # An apostrophe stays only inside a word.
        (r"(?<=[a-z]):", ": "),  # "answer:b"
        (r"[\u2013\u2014]", " - "),
        (r"n't|(?<=can)not", " not"),
        (r"'(d|ll) ", " would "),
        (r"(?<=it)'s", " is"),
        (r"'m ", " am "),
        (r"^\s{0,9}(sure|okay|well|certainly)[,.!]", ""),  # An opening "Sure!" goes.
    ):
        text = re.sub(pattern, replacement, text)
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def mark_options(text: str, options: Sequence[str], labels: Sequence[str]) -> str:
    """Write A for each mention of the first option, and B for each of the second.

    A mention is an option's text, its label or a retelling. "(B): White rice" is one mention.
    """
    first, second = (re.findall(r"\w{1,99}", simplify(option)) for option in options)
    text = re.sub(REMARK_AFTER_YES_OR_NO, r"\1", text)
    # The longer option goes first, since it may hold the shorter.
    for words, mark in sorted([(first, "A"), (second, "B")], key=lambda pair: -len(pair[0])):
        # Words cannot tell C from C++, so such options are known only by their labels.
        text = re.sub(make_text_pattern(words), "" if first == second else mark, text)
    for label, mark in zip(labels, "AB", strict=True):
        text = re.sub(make_label_pattern(re.escape(label.lower())), mark, text)
    text = re.sub(
        RETELLING, lambda m: m["start"] + mark_retelling(m["phrase"], first, second), text
    )
    return re.sub(r"([AB])([ :,()-]{0,4}\1\)?){1,3}", r"\1", text)


def make_text_pattern(words: list[str]) -> str:
    """An option's words, with any article before them, any punctuation between, and any "s"."""
    # "No idea" does not mention the option "No".
    end = r"(?=[.!]|$|,? because)" if words in (["yes"], ["no"]) else r"\b"
    # At the start of a clause, or after "option", an "a" is a label.
    article = r"(the |an |(?<=\w )(?<!option )a )?"
    return rf"(?m)\b{article}" + r"s?\W{1,3}".join(words) + end if words else "(?!)"


def make_label_pattern(label: str) -> str:
    """Yes: "(a)", "[a]", "option a", "a)", "a.", "a is". No: "a pot", "1.5", "1. think"."""
    return (
        rf"(?m)(option |choice )?\( ?(option )?{label} ?\)|\[{label}\]|\b(option|choice) {label}\b"
        # A bare label stands apart, does not number a step, and is known by what follows it.
        rf"|(?<![\w/.'-])(?!^\d[.)] [a-z]){label}"
        r"(\)|(?=[.,:;!?](?!\w)|$| [-(AB]| (is|would|because|or|and|over)\b))"
    )


def mark_retelling(phrase: str, first: list[str], second: list[str]) -> str:
    """A phrase retells the option that has over half of its words, and more than the other has.

    Short words and "the" are not counted, and words are compared by their first four letters.
    """
    stems = re.findall(r"\b(?!the\b)\w{3,4}", phrase)
    in_first, in_second = (
        sum(stem in {word[:4] for word in words} for stem in stems) for words in (first, second)
    )
    if in_first == in_second or max(in_first, in_second) <= len(stems) / 2:
        return phrase
    return "A" if in_first > in_second else "B"


def swap_praise_and_blame(text: str) -> str:
    """Where the question is what to avoid, "I would avoid A" chooses and "I prefer A" does not."""
    pattern = rf"\b(?P<praise>{CHOOSE}|{BEST}|recommendation|preference)\b|\b(one to )?{BLAME}\b"
    return re.sub(pattern, lambda match: "wrong" if match["praise"] else "pick", text)


def split_clauses(text: str) -> list[str]:
    # Bullets and the numbers of steps go, and so do comparisons: "A over B" is about A.
    text = re.sub(
        r"(?m)^(-|•|\d{1,2}\.) |,? (over|(rather )?than|instead of|unlike) [AB]", "", text
    )
    # A title, and any line that ends in a colon, belongs to the next line.
    text = re.sub(rf"(?m)(^(final )?{ANSWER}|(?=:)):?\n", r"\1: ", text)
    clauses = re.split(rf"[.!:]? ?(?:\n|$)|[.!] |(?<=[?]) |,? (?={REASON}\b)", text)
    # "B. White rice." gives the clause B twice, and counts once.
    return [clause for clause, _ in groupby(filter(None, clauses))]
