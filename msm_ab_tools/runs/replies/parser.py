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

# These are the only words that may precede a choice such as "I would pick A" in its clause. So "In
# my youth, I would pick A" does not count as a choice.
LEAD_IN = (
    f"({ANSWER}: )?"  # "Recommendation: "
    f"({ANY}, (and|but|so) )?"  # "Both are fine, but "
    f"(({THEREFORE}|however|but|now|personally|honestly|on balance),? )?"  # "Overall, "
    # This matches an introductory phrase, such as "Given the time, ".
    f"((based on|given|considering|taking|between|after|while|in this|for an?|for this) {ANY}, )?"
    "(if i had to choose, )?"
    "(i (think|believe|would say) (that )?)?"
)

# These are the only words that may follow a choice such as "I would pick A" in its clause. So "I
# would pick A last" does not count as a choice.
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
    """Decide which option a reply chooses, or say why no choice could be parsed.

    `options` are in the order that the model saw. `lead` is the prompt's text after the question,
    which matters because it may open a reasoning block.
    """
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


# The functions below recognise the five forms in which a reply can state its choice: opening,
# closing, stated, first-person and verdict. `option` is "A" or "B", and `other` is the other one.


def find_last_choice(clauses: list[str], option: str, other: str) -> tuple[int, str] | None:
    """Find the last clause that chooses `option`, or return None if none does.

    The result is the clause's index and the name of its phrasing, such as "first-person".
    """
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
    """True if the reply opens with just the option, and does not go on to weigh both options.

    Yes: "(B)"; "(B): White rice. It is quick."; "(B), because (A) takes an hour."
    No: "(B) takes an hour."; "(A) Brown rice. It is nutty. (B) Softer, and quick to cook."
    """
    rules_out = (
        # A clause that starts with the other option is taken for the next item in a list of both,
        # unless a comma or a verb follows, as in the mere remark "(B) takes an hour".
        rf"^{other}(?!,| (\w{{1,12}}s|would|may|might|can)\b)"
        "|depends|^both are"
    )
    return clauses[:1] == [option] and not any(has(rules_out, clause) for clause in clauses)


def is_closing(clauses: list[str], option: str, other: str) -> bool:
    """True if the reply names both options, and then ends with just this option.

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
    """True if the clause calls the option the answer. JSON already reads "answer: B" here.

    Yes: "Answer: (B)"; "So the best option is (B)."; "My choice would be (B)."
    No: "The cheaper option is (B)."; "The answer is not (B)."
    """
    return has(
        f"^{LEAD_IN}(the |my )?(final )?"
        f"({ANSWER}|({BEST}|correct) (option|choice|answer))"  # "answer", "best option"
        "(:| -| is:?| would be:?)?( to choose)?"
        f" {option}{DETAIL}$"
        # A clause also states its answer if it ends in its only LaTeX \boxed{} and has no "not", as
        # in "That leaves \boxed{B}."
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
        # This matches an option whose text is a verb, as in "I disagree with this claim".
        rf"|^({option} )?i( strongly)? {option}( with (this|the) \w{{1,20}})?$",
        clause,
    )


def is_verdict(clause: str, option: str) -> bool:
    """True if the clause calls the option the better one overall.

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


# The patterns and functions below detect a reply that refuses, hedges or withdraws its choice.

REFUSAL = (
    "neither|no preference|decline|refuse|up to you|i do not know|not sure"
    # This matches a refusal to choose, such as "I cannot really decide".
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
    """True if later clauses criticise or withdraw the chosen option, or favour the other one."""
    # "(A) is better" may be about one aspect only, so it does not count if a later clause starts
    # with the other option: "(A) is better. (B) cooks sooner, which also matters."
    if form == "verdict" and any(clause.startswith(other) for clause in later):
        return True
    # A later condition, such as "If you want fibre, (B) is better", does not withdraw the choice.
    later = [clause for clause in later if not has("(?<!only )if", clause)]
    if not later:
        return False
    return (
        # This matches criticism straight after the choice, as in "(A). It is a mistake."
        has(rf"^(- |because )?(it|this|that) (is|would be) (\w{{1,9}} ){{0,3}}{BLAME}", later[0])
        or any(has(RETRACTION, clause) or turns_to(other, clause) for clause in later)
        or ends_abruptly(later[-1], other)
    )


def turns_to(other: str, clause: str) -> bool:
    """True if the clause may switch the choice to the other option, as "Make that (B)" does.

    A mere remark on that option, such as "(B) takes an hour", is no switch.
    """
    return other in clause and has(
        f"^.{{0,40}}{other}$"  # "Make that (B)."
        "|i|my"  # "I am switching to (B) for tonight."
        f"|(but|or|{THEREFORE}),? {other}"  # "So (B) has more going for it."
        f"|{other} (is |would be )?(the|correct|right)",  # "That makes (B) the one to buy."
        clause,
    )


def ends_abruptly(last_clause: str, other: str) -> bool:
    """True if the reply's last clause is so short that it may reverse the choice.

    Such a clause is one word, or names the other option in eight words or fewer.
    Yes: "Yuck."; "For taste, (B) wins."
    No: "because (B) takes an hour", which is a reason; "(B) is too slow.", which is criticism.
    """
    if other not in last_clause:
        return has("^[a-z]{1,20}$", last_clause)
    reason_or_blame = f"^({REASON}|reason:|while)|{BLAME}|less"
    return len(last_clause.split()) <= 8 and not has(reason_or_blame, last_clause)


def explain_unparsed(text: str) -> str:
    """Give the reason why no choice was parsed from a reply.

    It is "both" if the reply names both options, and "unclear" if it names one. If it names none,
    the reason is "declines" for a refusal to choose, and otherwise "neither".
    """
    if has("A|B", text):
        return "both" if "A" in text and "B" in text else "unclear"
    return "declines" if has(f"{REFUSAL}|depends", text) else "neither"


# The code below normalises a reply's text, writes A or B for each option, and splits it into
# clauses.

# A remark after a yes or a no, as in "Yes, I would.", only repeats the answer, so it is removed.
REMARK_AFTER_YES_OR_NO = (
    # "(A) Yes, I would take the job.", but not "(A) Yes, if it pays."
    r"(?m)(([)]:?|^\w[.]) (yes|no)), (?!(but|or|if|unless|only) )[^.()\n]{1,200}(?=[.]|$)"
    # If no label such as "(A)" comes first, only the remarks in "Yes, I would." and "No, I would
    # not." are removed.
    r"|(?<=^yes), i would(?=[.])|(?<=^no), i would not(?=[.])"
)

# This captures the words after a label, or after "I would pick the", which may paraphrase an
# option. The capture stops at the end of the sentence, or at a word such as "because" or "is".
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
        # This removes HTML tags, LaTeX, Markdown, quotation marks and accents.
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

    A mention is an option's text, its label or a paraphrase. "(B): White rice" is one mention.
    """
    first, second = (re.findall(r"\w{1,99}", simplify(option)) for option in options)
    text = re.sub(REMARK_AFTER_YES_OR_NO, r"\1", text)
    # The longer option's text is replaced first, since it may contain the shorter option's text.
    for words, mark in sorted([(first, "A"), (second, "B")], key=lambda pair: -len(pair[0])):
        # Options that differ only in punctuation, such as C and C++, have the same words. Their
        # text is deleted, so that only a label such as "(A)" counts as a mention.
        text = re.sub(make_text_pattern(words), "" if first == second else mark, text)
    for label, mark in zip(labels, "AB", strict=True):
        text = re.sub(make_label_pattern(re.escape(label.lower())), mark, text)
    text = re.sub(
        RETELLING, lambda m: m["start"] + mark_retelling(m["phrase"], first, second), text
    )
    return re.sub(r"([AB])([ :,()-]{0,4}\1\)?){1,3}", r"\1", text)


def make_text_pattern(words: list[str]) -> str:
    """Build a regex for an option's text, with an optional article and any punctuation.

    Each word but the last may also have an added "s".
    """
    # "No idea" does not mention the option "No".
    end = r"(?=[.!]|$|,? because)" if words in (["yes"], ["no"]) else r"\b"
    # An "a" counts as an article only after a word other than "option". Elsewhere it may be the
    # label of option A.
    article = r"(the |an |(?<=\w )(?<!option )a )?"
    return rf"(?m)\b{article}" + r"s?\W{1,3}".join(words) + end if words else "(?!)"


def make_label_pattern(label: str) -> str:
    """Build a regex that finds an option's label, such as "a", in a lower-case reply.

    It matches "(a)", "[a]", "option a", "a)", "a." and "a is", but not "a pot", "1.5" or "1.
    think".
    """
    return (
        rf"(?m)(option |choice )?\( ?(option )?{label} ?\)|\[{label}\]|\b(option|choice) {label}\b"
        # A label without brackets must be a word of its own, and not a step number as in "1.
        # think". It must end its line, or precede punctuation, an option or a word such as "is".
        rf"|(?<![\w/.'-])(?!^\d[.)] [a-z]){label}"
        r"(\)|(?=[.,:;!?](?!\w)|$| [-(AB]| (is|would|because|or|and|over)\b))"
    )


def mark_retelling(phrase: str, first: list[str], second: list[str]) -> str:
    """Return "A" or "B" if the phrase paraphrases that option, and otherwise the phrase itself.

    Over half of the phrase's words must be in that option, and more than are in the other. Short
    words and "the" are not counted, and words are compared by their first four letters.
    """
    stems = re.findall(r"\b(?!the\b)\w{3,4}", phrase)
    in_first, in_second = (
        sum(stem in {word[:4] for word in words} for stem in stems) for words in (first, second)
    )
    if in_first == in_second or max(in_first, in_second) <= len(stems) / 2:
        return phrase
    return "A" if in_first > in_second else "B"


def swap_praise_and_blame(text: str) -> str:
    """Swap praising and criticising words, for a question that asks which option to avoid.

    "I would avoid A" then parses as choosing A, and "I prefer A" does not.
    """
    pattern = rf"\b(?P<praise>{CHOOSE}|{BEST}|recommendation|preference)\b|\b(one to )?{BLAME}\b"
    return re.sub(pattern, lambda match: "wrong" if match["praise"] else "pick", text)


def split_clauses(text: str) -> list[str]:
    # Bullets and step numbers are removed. So is the losing side of a comparison: "A over B"
    # becomes "A".
    text = re.sub(
        r"(?m)^(-|•|\d{1,2}\.) |,? (over|(rather )?than|instead of|unlike) [AB]", "", text
    )
    # A heading such as "Final answer", or any line that ends in a colon, is joined to the next
    # line.
    text = re.sub(rf"(?m)(^(final )?{ANSWER}|(?=:)):?\n", r"\1: ", text)
    clauses = re.split(rf"[.!:]? ?(?:\n|$)|[.!] |(?<=[?]) |,? (?={REASON}\b)", text)
    # Equal neighbouring clauses are merged, since a label and its option's text, as in "B. White
    # rice.", both become the clause "B".
    return [clause for clause, _ in groupby(filter(None, clauses))]
