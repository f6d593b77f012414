"""Running a study on an inference server: its models, its cost, and checks before it starts."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from msm_ab_tools.backends.served import ServedBackend, ServedModel
from msm_ab_tools.backends.server_checks import make_server_check_prompts
from msm_ab_tools.backends.vllm_server import VllmModel
from msm_ab_tools.core.findings import CheckFailed, Finding, MsmAbError, finding, raise_on_error
from msm_ab_tools.core.hashing import fingerprint
from msm_ab_tools.core.weights import Weights
from msm_ab_tools.models.hashed_model import HashedModel
from msm_ab_tools.models.loading import load_encoder
from msm_ab_tools.models.prompting import choose_template
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.models.tinker_checkpoints import TINKER
from msm_ab_tools.study.resume import OutputFolder
from msm_ab_tools.study.settings import MsmabRunSettings
from msm_ab_tools.study.variants import PreparedModel

if TYPE_CHECKING:
    from msm_ab_tools.study.plan import PlannedRun

# The fixed prompts that check a served model are scored up to three times before a run's own
# prompts, and once after them.
_SCORINGS_OF_FIXED_PROMPTS = 4


def prepare_served_models(
    specs: Sequence[ModelSpec], settings: MsmabRunSettings
) -> Iterator[PreparedModel]:
    """Make a server client for a base model and for each adapter, with tokenizer and template.

    The first of `specs` is the base model, and each of the others adds an adapter to it.
    """
    arguments, base = specs[0].arguments, None
    encoder = load_encoder(arguments.given["tokenizer"], arguments)
    fixed_prompts = make_server_check_prompts(encoder)
    for spec in specs:
        names = [source.location for source in (spec.source, *spec.adapters)]
        model = _make_server_client(str(settings.server), *names)
        # Served weights cannot be hashed, so their names are. Scores on fixed prompts later show if
        # the weights changed. The address is left out, since a cluster changes it each time.
        base_id, *adapter_ids = (fingerprint([model.backend, name]) for name in names)
        hashed = HashedModel(spec, Weights(base_id, adapters=tuple(adapter_ids)))
        kept_file = settings.output / ".msmab" / f"scores-{hashed.weights.digest}.jsonl"
        backend = ServedBackend(names[-1], model, fixed_prompts, arguments.given, kept_file, base)
        base = base or backend
        template = choose_template(encoder.tokenizer, spec.chat_template, arguments.access)
        yield PreparedModel(
            hashed, HashedModel(specs[0], hashed.weights), None, encoder, template, (), backend
        )


def _make_server_client(server: str, base: str, adapter: str | None = None) -> ServedModel:
    if server == TINKER:
        from msm_ab_tools.backends.tinker_service import TinkerModel

        return TinkerModel(base, adapter)
    return VllmModel(server, adapter or base, os.environ.get("VLLM_API_KEY"), adapter and base)


def print_request_estimate(
    planned_runs: Sequence["PlannedRun"], folder: OutputFolder, verify: int
) -> None:
    prompts = []
    for run in planned_runs:
        assert run.served
        prompts += run.served.fixed_prompts * _SCORINGS_OF_FIXED_PROMPTS
        for cell in folder.find_unfinished_cells(run.cells):
            prompts += cell.missing_prompts + cell.prompts[:verify]
    tokens = sum(len(prompt.token_ids) + 1 for prompt in prompts)
    print(
        f"This takes about {2 * len(prompts):,} requests with {2 * tokens:,} prompt tokens, "
        "or half that if the server scores both letters in one pass",
        file=sys.stderr,
    )


def connect_and_check_served_models(
    planned_runs: Sequence["PlannedRun"], todo: Collection["PlannedRun"], folder: OutputFolder
) -> list[Finding]:
    """Check every served model before any is scored, even a finished one: it may have changed."""
    findings: list[Finding] = []
    for backend, cell in {run.served: run.cells[0] for run in planned_runs if run.served}.items():
        stored = (
            result.record.model.server
            for result in folder.reload_results_of_weights(cell.key.weights)
        )
        try:
            backend.check_server(cell.prompts[0], next(stored, None))
        except MsmAbError as error:
            if not backend.base:  # Its adapters cannot be checked without it.
                raise
            if isinstance(error, CheckFailed) or any(run.served is backend for run in todo):
                findings += error.findings
            else:
                message = "the server no longer scores it, so its stored scores stay unchecked"
                findings.append(finding("not-checked", message, backend.name))
    raise_on_error(findings)
    return findings
