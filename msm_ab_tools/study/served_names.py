"""The names by which a server knows a study's models and adapters."""

from collections.abc import Iterator, Mapping
from typing import Any

from msm_ab_tools.backends.served import query_server_concurrently
from msm_ab_tools.core.naming import NameAndTags
from msm_ab_tools.io.files import make_absolute_path
from msm_ab_tools.models.tinker_checkpoints import read_checkpoint_log
from msm_ab_tools.runs.study_file import StudyFileEntry


def find_served_adapters(
    entry: StudyFileEntry, resolved_source: str
) -> Iterator[tuple[str, NameAndTags]]:
    """Yield the server's name for each adapter of the entry, with the name and tags to show.

    A Tinker checkpoint log (.jsonl) gives all its checkpoints, named after its folder and tagged by
    step.

    Any other name is sent as it was written, even if a folder here has that name too.
    """
    if resolved_source.endswith(".jsonl"):
        log = make_absolute_path(resolved_source)
        for step, path in read_checkpoint_log(log).items():
            yield path, NameAndTags(entry.name or log.parent.name, {**entry.tags, "step": step})
    else:
        yield entry.source, NameAndTags(entry.name, entry.tags)


def ask_tinker_for_base_model(
    entry: StudyFileEntry, resolved_source: str, arguments: Mapping[str, Any]
) -> str:
    from msm_ab_tools.backends.tinker_service import TinkerModel

    *_, (path, _) = find_served_adapters(
        entry, resolved_source
    )  # The last checkpoint expires last.
    (base,) = query_server_concurrently(
        path, TinkerModel.fetch_base_model_name, [TinkerModel(None, path)], arguments
    )
    return base
