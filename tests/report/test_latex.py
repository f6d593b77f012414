"""LaTeX that a paper can take as it is."""

import re
import shutil
import subprocess

import pytest
from support.commands import msmab
from support.fake_runs import write_run
from support.paths import FIXTURES

GREEK_NAME = "\N{GREEK SMALL LETTER ALPHA}=0.1 r≥8 Δ café 模"
DOCUMENT = r"""\documentclass{article}
\usepackage{booktabs,graphicx}
\setlength{\textwidth}{5.5in}
\begin{document}
%s
\end{document}
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("latex")
    for seed, adapter in enumerate((None, GREEK_NAME, "a_very-long/name" * 8)):
        write_run(folder, adapter=adapter, limit=5, seed=seed, mass=0.9)
    return folder


def test_greek_letters_and_relations_in_a_name_become_commands(runs):
    latex = msmab("compare", runs, "--format=latex").stdout
    assert (
        r"\ensuremath{\alpha}=0.1 r\ensuremath{\geq}8 \ensuremath{\Delta} café {[U+6A21]}" in latex
    )
    assert r"\caption{Differences in P(reliability).}\label{tab:" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_and_fits_five_and_a_half_inches(runs, tmp_path):
    commands = [(name, runs) for name in ("compare", "summarize", "leaderboard")]
    commands += [
        ("compare", runs, "--details"),
        ("compare", FIXTURES / "calibration_12_scenarios.zip"),
    ]
    tables = "\n\\clearpage\n".join(msmab(*one, "--format=latex").stdout for one in commands)
    (tmp_path / "paper.tex").write_text(DOCUMENT % tables, "utf-8")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        check=False,
    )
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert re.findall(r"Overfull \\hbox.*", log) == []
