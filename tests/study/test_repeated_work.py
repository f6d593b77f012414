"""A sweep does each piece of work once."""

from support.commands import msmab_json

from msm_ab_tools.study.resume import OutputFolder


def test_a_cell_is_looked_up_for_the_plan_and_under_the_lock(llama, tmp_path, monkeypatch):
    command = ("run", "--model", llama[0], "--output", tmp_path, "--only", "cheese_pairs")
    msmab_json(*command, "--persona", "Ada", "--limit", 1)
    asked, find = [], OutputFolder.find_unfinished_cells
    monkeypatch.setattr(
        OutputFolder,
        "find_unfinished_cells",
        lambda folder, cells: asked.extend(cells) or find(folder, cells),
    )
    msmab_json(*command, "--persona", "Ada", "--limit", 2)
    assert [cell.prompter.arm.name for cell in asked] == ["baseline", "Ada"] * 2
