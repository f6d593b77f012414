"""Running a finished study of 40 checkpoints again, and one of 400, each in three arms."""

import io
import re
import shutil
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from measure import row, table

from msm_ab_tools.study.runner import run_study
from msm_ab_tools.study.settings import read_study

SIZES = (40, 400)
STUDY = """
models: [base]
personas: [Claude, ChatGPT]
only: [cheese_pairs]
limit: 1
adapters:
  curve: ckpt/checkpoint-{step}
"""


def add_checkpoints(project: Path, count: int) -> None:
    """Copies of one adapter, whose files differ in white space and so have different hashes."""
    for step in range(count):
        if not (folder := project / f"ckpt/checkpoint-{step}").exists():
            shutil.copytree(project / "adapter", folder)
            with (folder / "adapter_config.json").open("a") as config:
                config.write(" " * step)


def seconds_to_resume(file: Path) -> float:
    """Without the start of Python and torch, which would hide how the time grows."""
    with redirect_stderr(said := io.StringIO()), redirect_stdout(said):
        start = time.process_time()
        run_study(read_study(file))
        seconds = time.process_time() - start
    assert re.search(r"\b0 of \d+ cells", said.getvalue()), "the study was not finished"
    return seconds


if __name__ == "__main__":
    from support import tiny_models as tiny

    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        project, model = Path(scratch), tiny.tiny_model()
        tiny.save_model(project / "base", model, tiny.small_tokenizer())
        tiny.save_adapter(project / "adapter", model)
        (file := project / "study.yaml").write_text(STUDY, encoding="utf-8")
        for size in SIZES:
            add_checkpoints(project, size)
            run_study(read_study(file))
            seconds[size] = min(seconds_to_resume(file) for _ in range(2))

    table("checkpoints", "processor seconds", f"of {SIZES[0]} checkpoints")
    for size in SIZES:
        row(size, f"{seconds[size]:.2f}", f"{seconds[size] / seconds[SIZES[0]]:.1f}")
