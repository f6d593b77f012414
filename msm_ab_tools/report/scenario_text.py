"""What `msmab show` prints. Prompts and replies are quoted, so none can pass for our own lines."""

import math
from collections.abc import Iterator

from msm_ab_tools.analysis.single_scenarios import ShownPrompt, ShownScenario
from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.report.tables.table import format_number


def format_shown_scenario(shown: ShownScenario) -> str:
    wording = "" if shown.wording == PROTOCOL.name else f", wording {shown.wording}"
    level = f"{shown.measure} {format_number(shown.value)}"
    if shown.reference:
        level += f", and {format_number(shown.reference_value)} in {shown.reference}"
    lines = [
        f"== {shown.run}: {shown.battery}, {shown.source_pair_id}{wording}",
        f"keyed ({shown.keyed_pole}): {shown.keyed_option}",
        level + (f" [{', '.join(shown.marks)}]" if shown.marks else ""),
        *(line for prompt in shown.prompts for line in _format_prompt_lines(prompt)),
    ]
    return "\n".join(map(make_printable, lines))


def _format_prompt_lines(shown: ShownPrompt) -> Iterator[str]:
    yield ""
    if shown.decoding:
        yield f"-- {shown.order}, generated ({shown.decoding})"
    else:
        scores = (
            f"P(keyed) {format_number(shown.p_keyed)}, "
            f"option mass {format_number(shown.option_mass, 4)}"
        )
        yield f"-- {shown.order}, scored: {scores}"
    yield from _quote_lines(shown.prompt, "|")
    if shown.likeliest:
        tokens = (f"{text!r} {math.exp(logprob):.4f}" for text, logprob in shown.likeliest)
        yield f"likeliest tokens: {', '.join(tokens)}"
    for place, reply in enumerate(shown.replies or (), 1):
        chosen = f"the {reply.read_as} option, in the {reply.form} form"
        reading = chosen if reply.form else f"unparsed ({reply.read_as})"
        cut_off = ", at the length limit" if reply.cut_off else ""
        yield f"reply {place}{cut_off}: {reading}"
        yield from _quote_lines(reply.text, ">")


def _quote_lines(text: str, prefix: str) -> Iterator[str]:
    return (f"  {prefix} {line}" if line else f"  {prefix}" for line in text.split("\n"))
