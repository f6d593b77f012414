"""The validator against `import torch`, and how it grows with the number of rows."""

import random
import sys
import tempfile
from pathlib import Path

from measure import ROOT, SCRIPTS, measure, row, table

from msm_ab_tools.battery.build.builder import build_battery
from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.select import select_batteries

BUNDLED_ROWS = 472


def write_battery(folder, rows):
    """Distinct rows of the bundled items' words, so that every check does its full work."""
    questions = [item.question for battery in select_batteries() for item in battery.scenarios]
    words = [word for question in questions for word in question.first.split() if word.isalpha()]
    draw = random.Random(0).choices
    lines = (",".join(" ".join(draw(words, k=k)) for k in (5, 14, 14)) for _ in range(rows))
    source = folder / "source.csv"
    source.write_text("stem,keyed,other\n" + "\n".join(lines), encoding="utf-8")
    build_battery(source, "large", folder, BuildOptions(skip_bad=True))


if __name__ == "__main__":
    validate = SCRIPTS / "msmab-validate"
    torch = measure(sys.executable, "-c", "import torch", repeats=9)
    bundled = measure(validate, ROOT / "batteries", "--strict", repeats=9)
    table("command", "seconds", "of `import torch`", "peak MB")
    cases = {'`python -c "import torch"`': torch, "`msmab-validate batteries/ --strict`": bundled}
    for factor in (1, 10, 100):
        with tempfile.TemporaryDirectory() as scratch:
            write_battery(Path(scratch), BUNDLED_ROWS * factor)
            cases[f"a battery of {BUNDLED_ROWS * factor:,} rows"] = measure(
                validate, scratch, repeats=2
            )
    for name, done in cases.items():
        row(
            name,
            f"{done.seconds:.2f}",
            f"{done.seconds / torch.seconds:.2f}",
            f"{done.megabytes:.0f}",
        )
