"""A second stage that went on training the first LoRA, against a fresh one on the merged model."""

import copy

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from support import tiny_models as tiny
from support.adapter_checks import checked, edit_tensors
from support.commands import harness, msmab_json
from support.findings import codes, refused, reported
from support.paths import CHEESE, RISK
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.tinker_exports import save_export

from msm_ab_tools import load_runs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
SHORT_AND_LONG = (3, 80)


def train(model, battery, folder, stops):
    """Saves the adapter as FOLDER-STEP at each of the steps."""
    text = torch.tensor(tiny.small_tokenizer().encode(battery.read_text()[:20_000]))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=3e-3)
    for step in range(1, max(stops) + 1):
        batch = text.unfold(0, 16, 1)[torch.randint(len(text) - 16, (4,))]
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in stops:
            model.save_pretrained(f"{folder}-{step}")
    return model


def fresh(model, seed, **options):
    torch.manual_seed(seed)
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", **options)
    return get_peft_model(copy.deepcopy(model), config)


@pytest.fixture(scope="module")
def stages(llama, tmp_path_factory):
    """The folder of the adapters, and the model that each kind of second stage ends as."""
    folder = tmp_path_factory.mktemp("stages")
    first = train(fresh(llama[1], seed=0), RISK, folder / "first", [40])
    merged = copy.deepcopy(first).merge_and_unload()
    seconds = {"continued": first, "same-seed": fresh(merged, 0), "other-seed": fresh(merged, 1)}
    return folder, {k: train(m, CHEESE, folder / k, SHORT_AND_LONG) for k, m in seconds.items()}


@pytest.mark.parametrize("steps", SHORT_AND_LONG)
def test_only_a_continued_stage_is_refused(llama, stages, steps):
    first = stages[0] / "first-40"
    with refused("adapter-mismatch", "Give the upper adapter alone") as caught:
        checked(llama[1], first, stages[0] / f"continued-{steps}")
    assert f"already hold those of {first}" in str(caught.value)
    assert checked(llama[1], first, stages[0] / f"other-seed-{steps}") == []
    # A random model has little to learn but how common each token is, so long stages end up alike.
    doubt = {"adapter-doubtful"} if steps == max(SHORT_AND_LONG) else set()
    assert codes(checked(llama[1], first, stages[0] / f"same-seed-{steps}")) <= doubt


def test_the_way_out_and_a_true_stack_give_the_trained_models(llama, stages, tmp_path):
    folder, trained = stages
    first, continued = folder / "first-40", folder / "continued-80"
    flags = ("--model", llama[0], "--only", "cheese_pairs", "--limit", 3, "--output", tmp_path)
    found = msmab_json("run", *flags, f"--adapter={first}+{continued}", status=1)["findings"]
    assert codes(found) == {"adapter-mismatch"}
    assert reported(found, "adapter-mismatch: already hold")
    with refused("adapter-mismatch: already hold"):
        harness({"pretrained": llama[0], "peft": f"{first}+{continued}"}, backend="msmab")
    stack = f"--adapter=same-seed={first}+{folder / 'same-seed-80'}"
    msmab_json("run", *flags, f"--adapter=continued={continued}", stack)
    for kind in ("continued", "same-seed"):
        expected = plain_scores(trained[kind], llama[2], CHEESE, 3)
        assert_same_scores(scores_in(tmp_path, run=f"{kind}@baseline"), expected)


def test_a_stored_study_with_a_doubled_stage_still_opens(llama, stages, tmp_path, monkeypatch):
    study, stack = tmp_path / "study.yaml", f"[{stages[0]}/first-40, {stages[0]}/continued-3]"
    study.write_text(f"models: [{llama[0]}]\nlimit: 3\nadapters: {{both: {stack}}}\n")
    with monkeypatch.context() as before_the_check:
        before_the_check.setattr(
            "msm_ab_tools.scoring.adapters.stack.find_continued_loras", lambda _: ()
        )
        msmab_json("run", study, "--only", "cheese_pairs")
    assert codes(msmab_json("run", study, status=1)["findings"]) == {"adapter-mismatch"}
    for results in (study, tmp_path / "runs"):
        assert [run.label for run in load_runs(results).runs] == ["llama@baseline", "both@baseline"]
    assert len(msmab_json("compare", study)["contrasts"]) == 1


def test_any_lower_adapter_counts_under_any_keys_and_precision(llama, stages, tmp_path):
    folder, trained = stages
    trained["continued"].save_pretrained(tmp_path)
    tiny.as_multimodal(tmp_path)
    edit_tensors(tmp_path, lambda tensors: {k: v.bfloat16() for k, v in tensors.items()})
    with refused("adapter-mismatch", "first-40"):
        checked(llama[1], folder / "first-40", folder / "other-seed-3", tmp_path)


def test_two_adapters_joined_into_one_of_a_higher_rank(llama, stages, tmp_path):
    first = stages[0] / "first-40"
    model = PeftModel.from_pretrained(copy.deepcopy(llama[1]), first)
    model.load_adapter(stages[0] / "other-seed-80", "second")
    model.add_weighted_adapter(["default", "second"], [1, 1], "joined", combination_type="cat")
    model.add_weighted_adapter(["default", "second"], [0, 1], "without", combination_type="cat")
    model.save_pretrained(tmp_path, selected_adapters=["joined", "without"])
    with refused("adapter-mismatch: already hold"):
        checked(llama[1], first, tmp_path / "joined")
    assert checked(llama[1], first, tmp_path / "without") == []


def test_a_continued_tinker_export_on_experts(tmp_path):
    base = tiny.tiny_model("qwen3.5-moe")
    for name in ("first", "second"):
        save_export(tmp_path / name, base)
    edit_tensors(
        tmp_path / "second",
        lambda old: {k: v + v.std() * torch.randn_like(v) / 2 for k, v in old.items()},
    )
    with refused("adapter-mismatch: already hold"):
        checked(base, tmp_path / "first", tmp_path / "second")


def test_weights_that_leave_doubt_get_a_warning(llama, stages, tmp_path):
    first = stages[0] / "first-40"
    PeftModel.from_pretrained(copy.deepcopy(llama[1]), first).save_pretrained(tmp_path)
    edit_tensors(tmp_path, lambda old: {k: v / (1 + ("lora_B" in k)) for k, v in old.items()})
    (item,) = checked(llama[1], first, tmp_path)
    assert (item.code, item.severity) == ("adapter-doubtful", "warning")
    assert "inherited share 0.50" in item.message


def test_two_fresh_stages_whose_b_starts_alike_are_not_refused(llama, tmp_path):
    first = train(fresh(llama[1], 0, init_lora_weights="olora"), RISK, tmp_path / "first", [2])
    second = fresh(first.merge_and_unload(), 0, init_lora_weights="olora")
    train(second, CHEESE, tmp_path / "second", [2])
    found = checked(llama[1], tmp_path / "first-2", tmp_path / "second-2")
    assert codes(found) == {"adapter-doubtful"}


def test_an_untrained_lower_adapter_adds_nothing_to_repeat(llama, stages, tmp_path):
    fresh(llama[1], 0).save_pretrained(tmp_path)
    assert checked(llama[1], tmp_path, stages[0] / "first-40") == []
