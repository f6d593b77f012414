"""Recognising results, samples, study and battery files by their names, and making such names."""

import os
import re
from datetime import datetime
from pathlib import Path

TASK_PREFIX = "msm_ab_"
ANSWER_TASK_PREFIX = "msm_gen_"
TASK_PREFIXES = (TASK_PREFIX, ANSWER_TASK_PREFIX)

_STAMP = r"(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)"
# With `--output_path x.json` the harness writes x_<stamp>.json instead of results_<stamp>.json.
_RESULTS = re.compile(rf".*_{_STAMP}\.json|results.*\.json")
_SAMPLES = re.compile(rf"samples_(.+)_{_STAMP}\.jsonl")
_LISTING = re.compile(r"listing-\d+-[0-9a-f]{16}\.json")
_CELL = re.compile(r".+_\d{8}T\d{12}")


def make_timestamped_folder_name(name: str, time: datetime) -> str:
    return f"{name}_{time:%Y%m%dT%H%M%S%f}"


def is_written_by_msmab_run(path: Path) -> bool:
    """Whether `msmab run` wrote the file, and so can write it again."""
    return bool(_CELL.fullmatch(path.absolute().parent.name))


def is_study_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def is_export(path: Path) -> bool:
    """Whether the path looks like the output of `msmab export`: a zip file, or one unzipped."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return (path / "index.json").exists() and (path / "study.json").exists()
    return path.suffix.lower() == ".zip"


def is_results_file(path: Path) -> bool:
    return bool(_RESULTS.fullmatch(path.name))


def is_listing_file(path: Path) -> bool:
    return bool(_LISTING.fullmatch(path.name))


def is_samples_file(path: Path) -> bool:
    return bool(_SAMPLES.fullmatch(path.name))


def is_run_file(path: Path) -> bool:
    return is_results_file(path) or is_samples_file(path) or is_listing_file(path)


def is_battery_file(path: Path, below: Path | None = None) -> bool:
    """Whether the file is a battery. When searching `below`, its sources/ folders are left out."""
    is_source = below is not None and "sources" in path.relative_to(below).parts[:-1]
    return path.suffix.lower() == ".jsonl" and not is_samples_file(path) and not is_source


def extract_time_stamp(path: Path) -> str | None:
    """Return the time stamp in a file's name. Results and their samples files share one."""
    stamps = re.findall(_STAMP, path.name)
    return stamps[-1] if stamps else None


def find_output_folder(output_path: str) -> Path:
    """Return the folder of lm_eval's --output_path, which names a file if it ends in .json."""
    path = Path(output_path)
    return path.parent if path.suffix == ".json" else path


def make_samples_path(results: Path, task: str) -> Path:
    return results.with_name(f"samples_{task}_{extract_time_stamp(results)}.jsonl")
