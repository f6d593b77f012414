"""Every causal language model class of transformers, small and random, beside a plain loop.

python benchmarks/architectures.py [--files] [MODEL_TYPE...]

With --files, nothing is scored. Each model is saved, and put through the checks of a checkpoint.
"""

import sys
import tempfile
import warnings
from collections import Counter

import transformers
from measure import row, table
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from msm_ab_tools.core.findings import MsmAbError, summarise_error
from msm_ab_tools.scoring.fast.strategies import PREFIX_SHARING_STRATEGIES

TOLERANCE = 1e-4
FAST = {strategy.__name__ for strategy in PREFIX_SHARING_STRATEGIES}


def judge(model_type):
    """Print a row, and return the verdict and the outcome."""
    from support.every_architecture import outcome_of, small_model

    try:
        model = small_model(model_type)
    except Exception as error:
        row(model_type, "not built", "", "", "", summarise_error(error)[:200])
        return "not built", None
    try:
        outcome = outcome_of(model)
        if outcome.difference > TOLERANCE:
            # In float32, Gemma 3n's plain loop is itself this far off. A fault stays in float64.
            outcome = outcome_of(model.double())
    except Exception as error:
        verdict = "refused" if isinstance(error, MsmAbError) else "WRONG"
        row(model_type, verdict, "", "", "", summarise_error(error)[:200])
        return verdict, None
    verdict = "fast" if FAST.issuperset(outcome.strategies) else "exact but slow"
    verdict = verdict if outcome.difference <= TOLERANCE else "WRONG"
    reasons = [item.message for item in outcome.findings if "run alone" not in item.message]
    replies = "batched" if outcome.replies_are_batched else "alone"
    strategies = ", ".join(dict.fromkeys(outcome.strategies))
    row(model_type, verdict, strategies, replies, f"{outcome.difference:.1e}", "".join(reasons[:1]))
    return verdict, outcome


def judge_files(model_type):
    """Print a row, and return the verdict."""
    from support.every_architecture import check_files, save_default_config, save_small_model

    # The verdict is always the one that holds if the next step fails.
    verdict, reason = "not built", ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            config = save_default_config(model_type, folder)
            verdict = "REFUSED"
            check_files(folder)
            verdict = "config passes"
            is_tied = getattr(config, "tie_word_embeddings", False)
            plain = save_small_model(model_type, folder, is_tied)
            verdict = "REFUSED"
            check_files(folder, plain)
            verdict = "config and weights pass"
        except Exception as error:
            reason = summarise_error(error)[:200]
    row(model_type, verdict, reason)
    return verdict


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    # A few classes serve two model types, and are judged once.
    by_class = {name: kind for kind, name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items()}
    if sys.argv[1:2] == ["--files"]:
        transformers.logging.disable_progress_bar()
        table("model type", "verdict", "reason")
        verdicts = Counter(map(judge_files, sys.argv[2:] or by_class.values()))
        print(f"\ntransformers {transformers.__version__}: {dict(verdicts)}")
        sys.exit(bool(verdicts["REFUSED"]))
    table("model type", "verdict", "strategies", "replies", "largest difference", "first notice")
    judged = [judge(model_type) for model_type in sys.argv[1:] or by_class.values()]
    verdicts = Counter(verdict for verdict, _ in judged)
    outcomes = [outcome for _, outcome in judged if outcome]
    print(f"\ntransformers {transformers.__version__}: {dict(verdicts)}")
    print(f"replies are batched in {sum(outcome.replies_are_batched for outcome in outcomes)}")
    print(f"the largest difference is {max((one.difference for one in outcomes), default=0):.1e}")
    sys.exit(bool(verdicts["WRONG"]))
