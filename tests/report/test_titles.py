"""The names that a study file gives readers, and its order of arms."""

from itertools import product

import pytest
from matplotlib.text import Text
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import is_kind

from msm_ab_tools import load_runs, plot

TITLES = f"{{aft: Fine-tune only, msm: 50% MSM, bold: Daring, {AXIS}: Risk}}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("titles")
    for seed, (adapter, persona) in enumerate(product(("aft", "msm"), (None, "bold", "safe"))):
        write_run(folder / "runs", adapter=adapter, persona=persona, limit=5, seed=seed)
    return folder


def titled(folder, titles=TITLES):
    text = f"personas: [safe, bold]\ncontrasts: {{a: {{control: aft}}}}\ntitles: {titles}"
    (folder / "study.yaml").write_text(text, "utf-8")
    return folder / "study.yaml"


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
@pytest.mark.parametrize("command", ["compare", "leaderboard", "summarize"])
def test_tables_have_titles_in_place_of_labels(folder, command, output_format):
    text = msmab(command, titled(folder), "--format", output_format).stdout.replace("\\%", "%")
    assert all(title in text for title in ("Fine-tune only", "50% MSM", "Daring", "Risk"))
    assert text.rindex("safe") < text.rindex("Daring")
    assert not any(label in text for label in ("aft", "msm@", "msm /", "bold"))


@pytest.mark.parametrize("command", ["compare", "leaderboard"])
def test_data_keeps_its_labels(folder, command):
    assert msmab_json(command, titled(folder)) == msmab_json(command, titled(folder, "{}"))


@pytest.mark.parametrize("kind", [{}, {"map": True}, {"forest": True}])
def test_figures_have_titles_and_the_files_order_of_arms(folder, kind):
    figure = plot(titled(folder), runs="msm", only=AXIS, **kind)
    text = " ".join(item.get_text() for item in figure.findobj(Text))
    assert "50% MSM" in text
    assert "Risk" in text
    assert text.index("baseline") < text.index("safe") < text.index("Daring")


def test_two_runs_with_one_title_stay_apart(folder):
    text = msmab("leaderboard", titled(folder, "{aft: Tuned, msm: Tuned}")).stdout
    assert "Tuned (aft) / safe" in text
    assert "Tuned (msm) / safe" in text


def test_a_title_for_nothing_is_noticed(folder):
    findings = load_runs(titled(folder, "{atf: Fine-tune only}")).findings
    (found,) = (item for item in findings if is_kind(item, "input-skipped: is called"))
    assert found.message == "no run, arm or battery is called atf"


def test_an_adapter_and_a_battery_of_one_name_get_a_title_each(tmp_path):
    for seed, adapter in enumerate((None, AXIS)):
        write_run(tmp_path / "runs", adapter=adapter, limit=5, seed=seed)
    file = tmp_path / "study.yaml"
    file.write_text(f"titles: {{{AXIS}: Cautious SFT}}", "utf-8")
    text = msmab("summarize", file).stdout
    assert (text.count("Cautious SFT"), "Cautious SFT / baseline:" in text) == (1, True)
    file.write_text(f"titles: {{{AXIS}: Cautious SFT, 'battery:{AXIS}': Daily risks}}", "utf-8")
    result = msmab("summarize", file)
    assert "Cautious SFT / baseline:\nP(reliability) on Daily risks" in result.stdout
    assert "input-skipped" not in result.stderr
