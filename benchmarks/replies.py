"""How the parser reads labelled replies, or with no file, its time on hostile ones.

A file has one JSON object a line, with `options` (two, as shown), `reply`, `cut_off`, and `label`:
"A" for the first option, "B" for the second, or null for no choice. It may also give the
wording's `labels` and `reversed`. In a reversed wording, `label` is the option to avoid.
"""

import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from measure import row, table

from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.runs.replies.parser import read_reply

RIGHT, MISSED, WRONG, NONE = "read rightly", "unparsed choice", "wrong label", "rightly unparsed"
COLUMNS = (RIGHT, MISSED, WRONG, NONE)
HOSTILE = (
    *("(A) ", "(A), the answer is ", "I pick (A). ", "Answer:\n", "(A) x, (B) y: ", "brown ", "a"),
    *(" ", "<think>", "<think>a</think>", "</think>", "<a", "<|channel|>analysis", "\\boxed{A}"),
)


def accuracy(path: Path) -> None:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    mistakes = []
    for line in filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n")):
        item = json.loads(line)
        if item["cut_off"]:  # Such a reply never counts, so it says nothing of the forms.
            continue
        labels = tuple(item.get("labels", PROTOCOL.labels))
        wording = Wording(labels=labels, reversed=item.get("reversed", False))
        choice, how = read_reply(Reply(item["reply"], item["cut_off"]), item["options"], wording)
        expected = {"A": 0, "B": 1, None: None}[item["label"]]
        if choice is None:
            verdict, how = NONE if expected is None else MISSED, f"unparsed: {how}"
        else:
            verdict = RIGHT if choice == expected else WRONG
        counts[how][verdict] += 1
        if verdict in (MISSED, WRONG):
            mistakes.append(f"{verdict} ({how}): {item['reply']!r}")
    table("form", *COLUMNS)
    for how, count in [*sorted(counts.items()), ("all", sum(counts.values(), Counter()))]:
        row(how, *(count[column] for column in COLUMNS))
    print("", *sorted(mistakes), sep="\n")


def seconds(piece: str, length: int) -> float:
    reply = Reply(piece * (length // len(piece)), False)
    start = time.process_time()
    read_reply(reply, ("Brown rice", "White rice"), PROTOCOL)
    return time.process_time() - start


def speed() -> None:
    seconds("I pick (A). ", 100)  # The first call compiles the patterns.
    table("a reply that repeats", "seconds for 400,000 characters", "times that for 40,000")
    for piece in HOSTILE:
        short, long = seconds(piece, 40_000), seconds(piece, 400_000)
        row(f"`{piece!r}`".replace("|", "\\|"), f"{long:.3f}", f"{long / short:.1f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        accuracy(Path(sys.argv[1]))
    else:
        speed()
