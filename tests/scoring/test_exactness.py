"""What keeps scores exact on a machine that the tests never ran on."""

import random
import tomllib

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_url
from packaging.requirements import Requirement
from support import oldest_pins
from support import tiny_models as tiny
from support.findings import codes, refused
from support.mock_hub import point_hub_at
from support.paths import CHEESE, ROOT
from support.plain_loop import plain_row, plain_scores
from support.torch_stand_ins import replace_functional

from msm_ab_tools import score_model
from msm_ab_tools.scoring import precision
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import proof, strategies, tiny_model

WANTED = {(4, 5, 6, 7, 8): (3, 9), (4, 5, 6, 9): (9,), (4, 7): (), (4, 8, 8): (1, 2, 3)}


@pytest.fixture(autouse=True)
def nothing_proven(monkeypatch):
    monkeypatch.setattr(proof, "_objections", {})


def scored(model, **options):
    scorer = Scorer(model, **options)
    scorer.score(WANTED)
    return scorer


def find_why_unsafe(strategy, model):
    prompts = [tuple(range(20)), (*range(10), *range(10))]
    return proof.TinyModelCheck(
        model, sorted(prompts), 640, is_half_precision=True
    ).find_why_unsafe(strategy)


@pytest.mark.parametrize("method", ["score", "score_with_plain_passes"])
def test_each_prompt_gets_its_own_tokens_and_the_five_likeliest(method):
    model, done = tiny.tiny_model(), []
    scores = getattr(Scorer(model), method)(WANTED, done.append)
    assert sum(done) == len(WANTED)
    for prompt, tokens in WANTED.items():
        row = plain_row(model, prompt).tolist()
        best = sorted(range(len(row)), key=lambda token: -row[token])[:5]
        score = scores[prompt]
        assert score.logprobs == pytest.approx({token: row[token] for token in tokens}, abs=1e-5)
        assert [token for token, _ in score.top] == best
        assert dict(score.top) == pytest.approx({token: row[token] for token in best}, abs=1e-5)
        assert score.likeliest == best[0]


def test_scoring_plainly_is_the_plain_pass_with_float32_logits_bit_for_bit():
    model = tiny.tiny_model().to(torch.bfloat16)
    scorer = Scorer(model)
    for prompt, score in scorer.score_with_plain_passes(WANTED).items():
        row = plain_row(model, prompt)
        assert score.logprobs == {token: row[token].item() for token in WANTED[prompt]}
    assert scorer.score_with_plain_passes({}) == {}
    with refused("prompt-invalid: it encodes|the token id"):
        scorer.score_with_plain_passes({(5000,): (1,)})


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_half_precision_keeps_every_fast_path_that_is_right(architecture):
    model = tiny.tiny_model(architecture).to(torch.bfloat16)
    forks = "window" in architecture or "3.5" in architecture
    objection = find_why_unsafe(strategies.forked_cache if forks else strategies.prefix_tree, model)
    assert objection is None


@pytest.fixture
def lost_state(monkeypatch):
    """Qwen3.5 starts its recurrence afresh when several tokens follow a cache."""
    module = pytest.importorskip("transformers.models.qwen3_5.modeling_qwen3_5")
    rule = module.torch_chunk_gated_delta_rule

    def forgetful(*arguments, **options):
        return rule(*arguments, **options | {"initial_state": None})

    monkeypatch.setattr(module, "torch_chunk_gated_delta_rule", forgetful)


@pytest.mark.parametrize("kind", ["bfloat16", "float16", "autocast", "quantised", "tf32"])
def test_a_lost_recurrent_state_is_caught_before_it_is_used(kind, lost_state, monkeypatch):
    model = tiny.tiny_model("qwen3.5").to(getattr(torch, kind if "float" in kind else "float32"))
    model.is_quantized = kind == "quantised"
    monkeypatch.setattr(precision, "has_tf32_kernels", lambda *_: kind == "tf32")
    scorer = scored(model, autocast=torch.bfloat16 if kind == "autocast" else None)
    assert scorer.strategy is strategies.plain_batches
    (item,) = scorer.findings
    assert item.code == "slow-path"
    assert "standard deviations off on a tiny model in float32" in item.message


def test_the_check_of_real_scores_alone_would_miss_a_lost_state(lost_state, monkeypatch):
    tokenizer, model = tiny.small_tokenizer(), tiny.tiny_model("qwen3.5", initializer_range=0.05)
    expected = plain_scores(model, tokenizer, CHEESE, 3)
    summary = score_model(
        model.bfloat16(), tokenizer, only=["cheese_pairs"], limit=3, by="scenario"
    )
    assert "slow-path" in codes(summary.findings)
    for item in summary.scenarios:
        assert item.p_keyed_first == pytest.approx(expected[item.source_pair_id][0], abs=0.005)
    monkeypatch.setattr(
        proof.TinyModelCheck, "find_why_unsafe", lambda _, way: way is strategies.prefix_tree
    )
    assert scored(model).strategy is strategies.forked_cache


@pytest.mark.parametrize("fault", ["mask", "positions", "window", "not causal"])
def test_other_faults_show_under_the_widest_tolerance(fault, monkeypatch):
    monkeypatch.setattr(proof, "find_working_precision", lambda model: torch.bfloat16)
    model = tiny.tiny_model("mistral-window" if fault == "window" else "llama")
    strategy = strategies.prefix_tree
    if fault == "mask":
        monkeypatch.setattr(strategies, "_make_tree_attention_mask", lambda *_: None)
    elif fault == "positions":
        run = strategies.compute_logprobs_at_positions
        monkeypatch.setattr(
            strategies, "compute_logprobs_at_positions", lambda *a, position_ids, **k: run(*a, **k)
        )
    elif fault == "not causal":
        model = tiny.tiny_model("gemma3", use_bidirectional_attention=True)
        strategy = strategies.plain_batches
    assert "standard deviations off" in find_why_unsafe(strategy, model)


def test_an_architecture_is_proven_once_and_leaves_no_trace(monkeypatch, tmp_path):
    built, original = [], tiny_model.build_tiny_model

    def build(*arguments):
        built.append(original(*arguments))
        return built[-1]

    monkeypatch.setattr(tiny_model, "build_tiny_model", build)
    model = tiny.tiny_model(num_hidden_layers=5).bfloat16()
    adapted = tiny.save_adapter(tmp_path, model)

    def state():
        return torch.get_rng_state().tolist(), random.getstate(), model.config.to_dict()

    before = state()
    assert scored(model).strategy is scored(adapted).strategy is strategies.prefix_tree
    assert state() == before
    small, half = built
    assert half.dtype == torch.float16
    assert (type(small), small.dtype, len(small.model.layers)) == (type(model), torch.float32, 5)
    model.set_attn_implementation("eager")
    scored(model)
    assert [small.config._attn_implementation for small in built[::2]] == ["sdpa", "eager"]


@pytest.mark.parametrize(
    "model_type", ["llama", "gemma3", "qwen3_5", "qwen3_5_moe_text", "gpt_oss", "phi3"]
)
def test_a_full_size_configuration_shrinks_to_a_model_that_runs(model_type):
    if model_type not in transformers.CONFIG_MAPPING:
        pytest.skip("this transformers lacks it")
    config = transformers.AutoConfig.for_model(model_type)
    auto = "AutoModelForImageTextToText" if config.sub_configs else "AutoModelForCausalLM"
    kind = getattr(transformers, auto)._model_mapping[type(config)]
    small = tiny_model.make_tiny_config(config, 100)
    model = tiny_model.build_tiny_model(kind, small, torch.float32)
    assert plain_row(model, (4, 5, 6)).isfinite().all()
    text, small_text = config.get_text_config(), small.get_text_config()
    assert set(getattr(small_text, "layer_types", ())) == set(getattr(text, "layer_types", ()))
    assert getattr(small_text, "head_dim", None) == getattr(text, "head_dim", None)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("has_float32", [True, False])
@pytest.mark.usefixtures("onednn")
def test_a_kernel_for_half_precision_is_tried_in_float16(aligned, has_float32, monkeypatch):
    attend, seen = torch.nn.functional.scaled_dot_product_attention, set()

    def half_only(query, *arguments, **options):
        if query.dtype == torch.float32:
            if has_float32:
                return attend(query, *arguments, **options)
            raise RuntimeError("only fp16 and bf16 are supported")
        seen.add(query.dtype)
        if not aligned:  # a mask that starts at the top left is wrong only after a cache
            options |= {"attn_mask": None, "is_causal": True}
        return attend(query, *arguments, **options)

    replace_functional(monkeypatch, "scaled_dot_product_attention", half_only)
    objection = find_why_unsafe(strategies.forked_cache, tiny.tiny_model().bfloat16())
    assert seen == {torch.float16}
    assert objection is None if aligned else "off on a tiny model in float16" in objection


def test_a_model_that_cannot_be_shrunk_is_not_batched(monkeypatch):
    monkeypatch.setattr(tiny_model, "_MOST_WEIGHTS", 10)
    scorer = scored(tiny.tiny_model("cohere").bfloat16())
    assert scorer.strategy is strategies.unbatched
    assert codes(scorer.findings) == {"slow-path"}


@pytest.mark.parametrize("rounding", [torch.float16, torch.bfloat16])
@pytest.mark.usefixtures("onednn")
def test_coarse_float32_products_are_noticed_and_cost_no_fast_path(rounding, monkeypatch):
    """TF32 keeps the ten bits that float16 does."""
    model, linear = tiny.tiny_model(), torch.nn.functional.linear
    assert precision.find_working_precision(model) == torch.float32

    def coarse(inputs, weight, bias=None):
        noise = 1 + torch.finfo(rounding).eps * torch.rand_like(inputs) / 4  # differs by batch
        return linear((inputs * noise).to(rounding).float(), weight, bias)

    replace_functional(monkeypatch, "linear", coarse)
    assert precision.find_working_precision(model) == rounding
    scorer = scored(model)
    assert (scorer.strategy, scorer.findings) == (strategies.prefix_tree, [])
    assert [list(verdicts.values()) for verdicts in proof._objections.values()] == [[None]]


def test_recurrent_kernels_count_as_tf32_on_a_gpu_only():
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    assert not precision.has_tf32_kernels(tiny.tiny_model("cohere"), gpu)
    assert not precision.has_tf32_kernels(tiny.tiny_model("qwen3.5"), cpu)
    assert precision.has_tf32_kernels(tiny.tiny_model("qwen3.5"), gpu)


def test_the_oldest_environment_pins_every_dependency_at_its_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = oldest_pins.pins()
    for requirement in map(Requirement, project["dependencies"]):
        (lowest,) = (each.version for each in requirement.specifier if each.operator == ">=")
        assert pins[requirement.name] == lowest or requirement.name == "torch"
        assert pins[requirement.name] in requirement.specifier


def test_downloads_go_to_the_mock_hub_on_every_version(tmp_path, monkeypatch):
    point_hub_at(9, tmp_path, monkeypatch)
    assert hf_hub_url("lab/model", "config.json").startswith("http://127.0.0.1:9/")
