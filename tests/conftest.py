import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny model's folder, the model and its tokenizer."""
    from support import tiny_models as tiny

    model, tokenizer = tiny.tiny_model(), tiny.small_tokenizer()
    return (
        tiny.save_model(tmp_path_factory.mktemp("m") / "llama", model, tokenizer),
        model,
        tokenizer,
    )


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    """A tiny Qwen3.5 with the real vocabulary and template, and as there, spare embedding rows."""
    from support import tiny_models as tiny

    model, tokenizer = tiny.tiny_model("qwen3.5", vocab_size=248320), tiny.qwen_tokenizer()
    return (
        tiny.save_model(tmp_path_factory.mktemp("m") / "qwen", model, tokenizer),
        model,
        tokenizer,
    )


@pytest.fixture(autouse=True)
def quick_harness(monkeypatch):
    """simple_evaluate lists every installed package for its log, which takes seconds."""
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)


@pytest.fixture(params=[False, True], ids=["default-products", "onednn"])
def onednn(request, monkeypatch):
    """Runs a test with each kind of matrix product, whichever this processor would get."""
    import torch

    if request.param and not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("torch has no oneDNN here")
    monkeypatch.setattr(
        "msm_ab_tools.scoring.fast.kernels._onednn_is_faster_on_this_cpu", lambda: request.param
    )
    return request.param


@pytest.fixture
def prompts_scored(monkeypatch):
    """Every prompt that reaches a model from here on."""
    from msm_ab_tools.scoring.engine import Scorer

    prompts, score = [], Scorer.score

    def counting(self, wanted, *arguments):
        prompts.extend(wanted)
        return score(self, wanted, *arguments)

    monkeypatch.setattr(Scorer, "score", counting)
    return prompts


@pytest.fixture(scope="session", autouse=True)
def own_cache_of_hashes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MSMAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
