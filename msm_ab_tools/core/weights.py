"""Identifying a model's weights by their content, so that their location does not matter."""

from dataclasses import dataclass, replace

from msm_ab_tools.core.hashing import fingerprint

_UNKNOWN = "unknown:"
DELTA = "delta:"
"""This prefix marks the hash of the harness's `delta` weights, which count as an adapter."""


@dataclass(frozen=True)
class Weights:
    """The hashes that identify a base model and its adapters."""

    base: str
    """The base model's commit on the hub, or the hash of its files."""
    subfolder: str = ""
    """The model's folder within that commit."""
    adapters: tuple[str, ...] = ()
    """The hash of each adapter's files, from the bottom of the stack."""

    @staticmethod
    def make_unknown(unique_id: str) -> "Weights":
        """Make a stand-in identity for weights that cannot be hashed.

        `unique_id` is the id of the scoring call or the results file, so that unknown weights from
        different calls are not taken for the same model.
        """
        return Weights(_UNKNOWN + unique_id)

    @property
    def is_known(self) -> bool:
        return not self.base.startswith(_UNKNOWN)

    @property
    def without_adapters(self) -> "Weights":
        return replace(self, adapters=())

    @property
    def digest(self) -> str:
        return fingerprint([self.base, self.subfolder, self.adapters])


UNKNOWN = Weights.make_unknown("")
"""An lm_eval task stores this placeholder for weights that it cannot hash. When the results are
loaded, their file's id is added, so that unknown weights from two files never count as the same."""
