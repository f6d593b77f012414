"""What the validator's tables call batteries that share a name."""

from collections import Counter
from collections.abc import Iterable

from msm_ab_tools.battery.model import BatteryInfo


def edition_labels(infos: Iterable[BatteryInfo]) -> dict[BatteryInfo, str]:
    """Two versions of one battery get their hashes in their labels.

    The balanced edition of an axis gets its set instead, and leaves the plain name to the other.
    """
    distinct = set(infos)
    names = Counter(info.name for info in distinct if info.set != "balanced")

    def ending(info: BatteryInfo) -> str:
        if info.set == "balanced":
            return " (balanced)" * (info.name in names)
        return f" ({info.sha256[:8]})" * (names[info.name] > 1)

    return {info: info.name + ending(info) for info in distinct}
