"""What a checkpoint's list of files must look like before it is loaded."""

from msm_ab_tools.models.source import HubAccess, Source


def check_checkpoint(source: Source, access: HubAccess) -> None:
    """Refuse files that transformers would not load as one plain model."""
