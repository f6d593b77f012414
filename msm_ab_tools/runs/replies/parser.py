"""Which option a reply chooses. In patterns, X is the option on trial, Y its rival, Z the cut."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.reasoning import after_reasoning
from msm_ab_tools.core.wording import Wording

CUT_OFF = "cut-off"
_ANY = ".{0,400}"  # Every repeat has a bound, which keeps the work linear.
_CHOOSE = "(recommend|suggest|advise|prefer|choose|pick|select|(go|opt|lean) (with|for|towards?))"
_BEST = "(better|best|prefer(red|able)|(more )?recommend(ed|able)|mo(re|st) (suitable|appropriate))"
_NOUN = "(answer|choice|pick|recommendation|preference|verdict|decision|conclusion|approach|cheese)"
_ANSWER = f"(the |my )?(final ?)?({_NOUN}|(an? )?({_BEST}|correct)( option| method| {_NOUN})?)"
_THUS = "therefore|thus|so|hence|overall|ultimately|given|considering|based|in (summary|conclusion)"
_ASIDE = "in (this|most|general|my opinion|the context|terms of (personal )?preference)|personally"
_SUMS_UP = f"{_THUS}|{_ASIDE}|{_ANSWER}(?=:)|between|after|taking|with (these|that)|out of"
_OPENER = f"{_SUMS_UP}|for|to|if|since|while|although|however|now|when (it comes|considering)"
_LEAD_IN = rf"^(- |({_ANY}, )?(but|so) )?(({_OPENER})\b{_ANY}[,:] )?(i (think|believe) (that )?)?"
_NAMED = "(the ((?!not |without|than )[a-z0-9', -]){0,90}(?<! of | to |for ))?"  # "the lift (B)"
_DETAIL = r"(,? (for|as|the|an?|from|based|in (this|most)|cheese)|, \w{2,9}(ing|ed)| ?[-(;:]|$)"
_WHY = "because|since|as it|(?<=, )as|due to|for its|given|which|especially|to (avoid|ensure)"
_FAULT = "too|bad|awful|terrible|mistake|wrong|wors[et]|lose[rs]|last|least|avoid|skip|dislike"
_IF = "if(?! i (had|were) to (choose|pick|recommend|make))|unless|when (i|you)|those who|depending"
_REFUSAL = r"neither|no preference|decline|refuse|not (\w{1,9} )?(choose|pick|decide|answer|sure)"


class Reading(NamedTuple):
    choice: int | None  # This is the option's place as shown, or None if the reply is unparsed.
    how: str  # This is the reply's form, or why it is unparsed.


def read_reply(reply: Reply, options: Sequence[str], wording: Wording, lead: str = "") -> Reading:
    """`options` are as shown. `lead` follows the question, and may open a reasoning block."""
    answer = after_reasoning(reply.text, lead)
    if not (text := _plain(answer or "")):
        return Reading(None, CUT_OFF if answer is None or reply.cut_off else "empty")
    text = _sentences(_marked(f"{text} Z" if reply.cut_off else text, options, wording), wording)
    first, second = list(_choices(text)), list(_choices(text.translate(str.maketrans("XY", "YX"))))
    standing = [form for form, rest in first + second if not _is_taken_back(rest)]
    if standing and not (first and second):
        return Reading(0 if first else 1, standing[0])
    if (named := len({"X", "Y"} & set(text))) < 2 and _has(f"{_REFUSAL}|depends|up to you", text):
        return Reading(None, "declines")
    return Reading(None, CUT_OFF if reply.cut_off else ("neither", "unclear", "both")[named])


def _choices(text: str) -> Iterator[tuple[str, str]]:
    """For each sentence that chooses X beyond doubt, its form and the reply from that X onwards."""
    sentences = [line for line in re.finditer(".{1,2000}", text) if "X" in line[0]]
    for line in sentences[:8] + sentences[8:][-8:]:  # The limit keeps the work linear.
        before, sentence, after = text[: line.start()], line[0].rstrip(".!"), text[line.end() :]
        claim = re.sub(rf"(?!^X, which)(X{_ANY}?),? ({_WHY})\b(?! long){_ANY}", r"\1", sentence)
        for form in (opening, closing, stated, first_person, verdict):
            if form(claim, before, after) and not _is_doubtful(claim, before, after):
                yield form.__name__.replace("_", "-"), text[line.start() + claim.rindex("X") :]


def opening(claim: str, before: str, after: str) -> bool:  # "(B)", or "(B) I would pick this"
    return not before and _has(f"^X($| - it|:? i (would )?{_CHOOSE} (X|this|it|the))", claim)


def closing(claim: str, before: str, after: str) -> bool:  # "Therefore, (B)"
    remark = rf"(^[a-z ']{{1,40}}[.]?|[?:]|(wrong|worst){_ANY})\n{{1,9}}X\Z"  # "Rule one out. (A)"
    return not after and _has(f"^(- |({_THUS}),? )?X$", claim) and not _has(remark, before + claim)


def stated(claim: str, before: str, after: str) -> bool:  # "So the best option is (B)"
    title = f"{_ANSWER}( here| for {_ANY})?(:| is:?| would be:?| leans towards?)|it( is|.s) best"
    return _has(f"{_LEAD_IN}({title})( for| to {_CHOOSE})? {_NAMED}X{_DETAIL}", claim)


def first_person(claim: str, before: str, after: str) -> bool:  # "For lunch, I would pick (B)"
    i = r"\(?i( would| will| have to| (personal|definite|strong|probab|like|general|high)ly){0,3}"
    plain = f"( choosing| (going|sticking) with| opting for)?:? {_NAMED}X{_DETAIL}"
    loose = rf" (?!avoid|skip|against|not|that)(\w{{2,12}} )?{_NAMED}X(?! whe)"  # "using pan (B)"
    option = f"({plain}|{loose})" if len(before + after) > 250 else plain  # Reasons earn leeway.
    return _has(f"{_LEAD_IN}{i} ({_CHOOSE}{option}|say X$)", claim)


def verdict(claim: str, before: str, after: str) -> bool:  # "Overall, (B) is the better choice"
    subject = f"{_LEAD_IN}((?<=, ){_NAMED})?X(, (which|the) {_ANY})?,?"
    verb = "(is|would|seems|appears)( to| be| like(ly)?| generally| probably| clearly| highly){0,3}"
    sums_up = _has(f"^({_SUMS_UP})", claim) or (not before and len(after) > 250)
    on_one_point = _has("for(?! (a|an|the|this|most) )|comes", claim) or (before and "Z" in after)
    praise = f"{_ANSWER}|(the|a) more .{{1,60}} choice" if sums_up and "Y" not in after else _ANSWER
    return _has(f"{subject} {verb} ({praise}){_DETAIL}", claim) and (sums_up or not on_one_point)


def _is_doubtful(claim: str, before: str, after: str) -> bool:
    text, is_bare = before + claim + after, _has("^(- )?X($| - )|: X:", claim)
    hearsay = "says|said|wrote|according|example|format|suppose|imagine|claim|tell|(?<!i )would say"
    quoted = _has(hearsay, claim) or _has(rf"({hearsay})\b{_ANY}:\n{{1,9}}\Z", before)
    conditional = _has(f"{_IF}|assuming|as long|, provided|(for|to) (those|some(one)?|many)", claim)
    qualified = _has(f"{_FAULT}|joke|but|not|only|, is(?! the)|Y|Z|[?]", claim.rpartition("X")[2])
    split = _has(f"^(?!{_SUMS_UP}){_ANY}for", claim) and _has(f"^(for|the best) {_ANY}[YZ]", text)
    items = re.findall(r"(?m)(?:^|[:-] )([XY])(?!,| (?:\w{1,9}s|would|may|might|can)\b)", text)
    cut_early = "Z" in after and (before != "" or len(after) < 250 or _has(r"\A\n-|pros", after))
    argued = _has(rf"\A\n\n(?!-)(?s:{_ANY})(Y|explanation|reason|recommended|answer)", after)
    listed = items.count("Y") >= max(1, items.count("X")) or (cut_early and not argued)
    return quoted or conditional or qualified or split or (is_bare and listed)


def _is_taken_back(rest: str) -> bool:
    """Whether what follows a choice undoes it. A caveat, as in "If you like Y, ...", does not."""
    caveat = rf"(?m)^{_ANY}\b({_IF})\b{_ANY}|(while|may|might) [^,\n]{{1,99}}|less \w{{9,20}}"
    meant = re.sub(f"{caveat}|i (would|do) not {_CHOOSE} Y", "", rest)
    backs = rf"{_CHOOSE} {_NAMED}(Y|other)|Y ((?!not)\w{{1,9}} ){{0,4}}({_BEST}|wins|correct|sense)"
    adds = r", or Y|(^|and )Y for|^as for|Y is (equally|just as)|^.{0,60}(?<! of| in|ith|ats) Y\.?$"
    blames = rf"\AX\W{{1,4}}(because )?(it|that|this)( (?!not|help)\w{{1,9}}){{0,5}} ({_FAULT})"
    recants = r"^[^X\n]{0,400}\b(i|my)\b[^X\n]{0,80}\b(not|never|Y|other|meant|mind)|(is|be) Y[.!?]"
    muses = rf"^(?!.{{80}}|{_ANY}(X|Z|because|reason|its|find it|hope|enjoy|:$)){_ANY}\b(i|me|my)"
    wavers = r"\n(Y|(?!it)[a-zY]{1,9}( [a-zY]{1,9}){0,2}[.!])\Z|would (say[.]|tell)|disregard|^Y i"
    turns = "^(but|or|actually|hmm|oops|no,|either|then again|scratch|on (second|reflection))|wait,"
    return _has(f"{backs}|{adds}|{blames}|{recants}|{muses}|{wavers}|{turns}|{_REFUSAL}", meant)


def _has(pattern: str, text: str) -> bool:  # A match may not start or end within a word.
    return bool(re.search(rf"(?m)(?!\B\w)({pattern})(?!\B\w)", text))


def _plain(text: str) -> str:
    """In lower case, without accents, markup or contractions. A heading becomes a list's item."""
    noise = r'<\|[^<>|]{1,30}\|>|</?\w{2,9}>|\\(boxed|text\w{0,2}|\W)|[*_`#${}"“”\u0300-\u036f]'
    text = re.sub(r"(?m)^ {0,9}(#{1,6}|[*•]) ", "- ", unicodedata.normalize("NFKD", text).lower())
    text = re.sub("n['\u2019]t|(?<=can)not", " not", re.sub("['\u2019](d|ll) ", " would ", text))
    text = re.sub(noise, "", re.sub("[\u2013\u2014]", " - ", re.sub(r'",\s{1,9}"', "\n", text)))
    return "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()


def _marked(text: str, options: Sequence[str], wording: Wording) -> str:
    """With X for each mention of the first option, by its label, its words or both, and Y alike."""
    words = {mark: re.findall(r"\w{1,99}", _plain(options[at])) for at, mark in enumerate("XY")}
    # The longer option goes first, since it may hold the shorter. Words cannot tell C from C++.
    for mark, own in sorted(words.items(), key=lambda pair: -len(pair[1])):
        end = r"(, i would( not)?)?(?=[.!\n]|$|,? because)" if own in (["yes"], ["no"]) else r"\b"
        if own and words["X"] != words["Y"]:
            text = re.sub(r"\b" + r"\W{1,3}".join(own) + end, mark, text)
    for label, mark in zip(map(re.escape, map(str.lower, wording.labels)), "XY", strict=True):
        text = re.sub(rf"(option )?[(\['] ?{label} ?[)\]']|\b(option|choice) {label}\b", mark, text)
        # What follows a bare label tells it from the article "a", and from the number of a step.
        follows = r"\)|(?=[.,:;!?](?!\w)|$| \(?[-XY]| (is|would|because|for|or|and)\b)"
        text = re.sub(rf"(?m)(?<![\w/.&'-])(?!^\d\. [a-z]){label}({follows})", mark, text)

    def retold(hit: re.Match[str]) -> str:  # Words after a label or a verb may retell an option.
        said = set(re.findall(r"\b(?!(?:the|an?|one|in|of)\b)\w{1,4}", hit["words"]))
        fit, _, mark = max((len(said & {w[:4] for w in words[m]}), m == hit[1], m) for m in "XY")
        return f"{hit[1]} {mark}" if fit > 0.65 * len(said) else hit[0]

    start = rf"([XY]|{_CHOOSE}(?= (the|an?) ))(\. (?![^.]{{0,300}} (is|would) )|[ :,-]{{1,3}})"
    span = r"(?!(i|is|would|as|not|never|suggests|involves) )(?P<words>[a-z][^?XYZ\n]{0,300}?)"
    text = re.sub(rf"{start}{span}(?=[.\nXYZ]|$|,? ({_WHY}|would|is|if|but|only)\b)", retold, text)
    return re.sub(r"\(?([XY])\)?((\.(?= \1(?!,? \w))|[ :,(-]){0,4}\1\)?){0,3}", r"\1", text)


def _sentences(text: str, wording: Wording) -> str:
    """One sentence a line, less comparisons. An option stays with its title or its endorsement."""
    text = re.sub(f",? (over|(rather )?than|instead of|unlike|compared to) {_NAMED}[XY]", "", text)
    text = re.sub(rf"(?m)(^(- )?{_ANSWER}|(?<![XY])(?=:)):?\n{{1,3}}(?=[XY])", r"\1: ", text)
    text = re.sub(r"(?m)^([XY])[.:]?\s{1,2}(?=i (would )?\w{1,9} this)", r"\1 ", text)
    if wording.reversed:  # The question was what to avoid, so blame chooses and praise does not.
        judgement = rf"\b({_CHOOSE}|{_BEST})\w{{0,5}}|\b(one to )?({_FAULT})\b"
        text = re.sub(judgement, lambda match: "wrong" if match[1] else "pick", text)
    return re.sub(r"(?<=\D[.!?])\)? ", "\n", text)
