"""What the tests of adapters have in common."""

import json
from contextlib import contextmanager

import torch
from safetensors.torch import load_file, save_file

from msm_ab_tools.models.adapter import find_adapter
from msm_ab_tools.models.source import HubAccess, parse_source
from msm_ab_tools.scoring.adapters.stack import apply_adapters, check_adapters
from msm_ab_tools.scoring.engine import Scorer
from support.findings import codes


def adapter_in(folder):
    return find_adapter(parse_source(str(folder), "adapter-unavailable"), HubAccess())


def applied(base, *folders):
    return apply_adapters(base, [adapter_in(folder) for folder in folders])


def checked(base, *folders, base_source="lab/base", **options):
    adapters = [adapter_in(folder) for folder in folders]
    return check_adapters(base.config, adapters, base_source=base_source, **options)


def assert_same_logits(model, reference, unlike=None, ids=(5, 6, 7, 300, 9, 5)):
    """`unlike` is a model that must differ, which shows that the comparison can fail."""
    with torch.no_grad():
        inputs = torch.tensor([ids])
        expected = reference(inputs).logits
        torch.testing.assert_close(model(inputs).logits, expected, atol=1e-4, rtol=0)
        if unlike is not None:
            assert (unlike(inputs).logits - expected).abs().max() > 0.01


def assert_takes_the_fast_path(model, base):
    """The same path as the base, with no fallback."""
    wanted = {(5, 6, 7, 8, n, n + 1): [3] for n in range(10, 14)}
    scorer, plain = Scorer(model), Scorer(base)
    scores, _ = scorer.score(wanted), plain.score(wanted)
    assert (scorer.strategy, codes(scorer.findings)) == (plain.strategy, set())
    return scores


@contextmanager
def untouched(base):
    def weights():
        return {name: tensor.clone() for name, tensor in base.state_dict().items()}

    before, layout, config = weights(), repr(base), base.config.to_dict()
    yield
    assert (repr(base), base.config.to_dict()) == (layout, config)
    torch.testing.assert_close(weights(), before, atol=0, rtol=0)


def edit_config(folder, **settings):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def edit_tensors(folder, edit):
    path = folder / "adapter_model.safetensors"
    save_file({k: v.contiguous().clone() for k, v in edit(load_file(path)).items()}, path)
