"""The validator against `import torch`, its audit against `lm_eval`, and how both grow."""

import random
import sys
import tempfile
from pathlib import Path

from measure import ROOT, SCRIPTS, measure, row, table

from msm_ab_tools.battery.build.builder import build_battery
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.select import select_batteries

BUNDLED_ROWS = 472
AXES, AXIS_ROWS = 4, 100
VALIDATE, BUNDLED = SCRIPTS / "msmab-validate", sorted((ROOT / "batteries").glob("*.jsonl"))


def write_battery(folder, rows, name="large"):
    """Distinct rows of the bundled items' words, so that every check does its full work."""
    questions = [
        item.question for battery in select_batteries("bundled") for item in battery.scenarios
    ]
    words = [word for question in questions for word in question.first.split() if word.isalpha()]
    draw = random.Random(name).choices
    lines = (",".join(" ".join(draw(words, k=k)) for k in (5, 14, 14)) for _ in range(rows))
    source = folder / f"{name}.csv"
    source.write_text("stem,keyed,other\n" + "\n".join(lines), encoding="utf-8")
    build_battery(str(source), folder, BuildOptions(name=name, skip_bad=True))


def show(yardstick, cases):
    """The first case is the yardstick."""
    table("command", "seconds", f"of {yardstick}", "peak MB")
    unit = next(iter(cases.values())).seconds
    for name, done in cases.items():
        row(name, f"{done.seconds:.2f}", f"{done.seconds / unit:.2f}", f"{done.megabytes:.0f}")


def time_checks():
    cases = {
        '`python -c "import torch"`': measure(sys.executable, "-c", "import torch", repeats=9),
        "the bundled batteries": measure(VALIDATE, *BUNDLED, "--strict", repeats=9),
    }
    for rows in (BUNDLED_ROWS * factor for factor in (1, 10, 100)):
        with tempfile.TemporaryDirectory() as scratch:
            write_battery(Path(scratch), rows)
            cases[f"a battery of {rows:,} rows"] = measure(VALIDATE, scratch, repeats=2)
    show("`import torch`", cases)


def time_audit():
    start = measure(
        *(SCRIPTS / "lm_eval", "--tasks", "msm_ab_cheese_pairs", "--limit", 1, "--model", "dummy"),
        *("--metadata", '{"tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct"}'),
    )
    cases = {
        "`lm_eval` with the dummy model": start,
        "an audit of the bundled batteries": measure(VALIDATE, *BUNDLED, "--audit", repeats=3),
    }
    for rows in (AXIS_ROWS * factor for factor in (1, 3, 10)):
        with tempfile.TemporaryDirectory() as scratch:
            for axis in range(AXES):
                write_battery(Path(scratch), rows, f"axis{axis}")
            done = measure(VALIDATE, scratch, "--audit", repeats=2)
            cases[f"the audit of {AXES} axes of {rows:,} rows"] = done
    show("one `lm_eval` start", cases)


if __name__ == "__main__":
    time_checks()
    time_audit()
