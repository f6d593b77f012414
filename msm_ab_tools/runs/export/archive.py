"""The zip file of an export. It may come from a stranger, so nothing in it is ever unpacked."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from msm_ab_tools.core.findings import MsmAbError, excerpt, refusal, summarise_error
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import MIB, encode_as_json, parse_json, read_bytes
from msm_ab_tools.schemas import refuse_newer_format

FORMAT_VERSION = 2
MAX_MEMBERS = 50_000
MAX_UNPACKED_BYTES = 512 * MIB
MAX_VALUES_IN_A_MEMBER = 10_000_000
"""The number of JSON values is limited too, since a parsed `{},` takes 25 times its bytes."""
NOTICE, STUDY_MEMBER, _INDEX = "NOTICE.txt", "study.json", "index.json"
_EXPORT_IN_PARTS = "Export the study in parts."
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    OverflowError,
)


def build_export_zip(members: Mapping[str, bytes], path: Path) -> bytes:
    """Zip the files. No time or system is recorded, so equal files give an identical zip."""
    index = {"format_version": FORMAT_VERSION, "sha256": _hash_members(members, path)}
    members = {_INDEX: encode_as_json(index), **members}
    _check_export_size_limits(list(map(len, members.values())), path)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = 3, 0o644 << 16  # a plain file on Unix
            archive.writestr(info, data, zipfile.ZIP_DEFLATED, compresslevel=9)
    return buffer.getvalue()


def read_export_members(path: Path) -> dict[str, bytes]:
    """Read an export's files into memory. Refuse them unless they match the hashes in its index."""
    members = _read_unzipped_export(path) if path.is_dir() else _read_zip(path)
    hashes = _hash_members(members, path)
    if not hashes.pop(_INDEX, None):
        raise make_invalid_export_error(f"it has no {_INDEX}", path)
    index = parse_json(members.pop(_INDEX).decode(errors="replace"), path / _INDEX)
    refuse_newer_format(index, FORMAT_VERSION, path)
    if not isinstance(index, dict) or index.get("sha256") != hashes:
        raise make_invalid_export_error(
            f"its members do not have the hashes that its {_INDEX} lists", path
        )
    return members


def _read_unzipped_export(path: Path) -> dict[str, bytes]:
    """Read only the export's own files, since a user may have added others, such as a report."""
    names = _INDEX, NOTICE, STUDY_MEMBER, "results/[0-9]*.json"
    files = [file for name in names for file in sorted(path.glob(name))]
    _check_export_size_limits([file.stat().st_size for file in files], path)
    return {file.relative_to(path).as_posix(): read_bytes(file) for file in files}


def _read_zip(path: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
            _check_export_size_limits([info.file_size for info in infos], path)
            for info in infos:
                _check_zip_member(info, path)
            # Reading with a size limit stops a zip bomb: a file that is larger than it declares.
            return {info.filename: archive.open(info).read(info.file_size + 1) for info in infos}
    except _ZIP_ERRORS as error:
        raise make_invalid_export_error(
            f"it is not a whole zip file ({summarise_error(error)})", path
        ) from None


def _hash_members(members: Mapping[str, bytes], path: Path) -> dict[str, str]:
    """Return each file's sha256. Refuse a file that has too many JSON values to parse safely."""
    for name, data in members.items():
        if sum(map(data.count, b",[{")) > MAX_VALUES_IN_A_MEMBER:
            message = f"it has over {MAX_VALUES_IN_A_MEMBER:,} commas and opening brackets"
            raise refusal("file-too-large", message, path / name, fix=_EXPORT_IN_PARTS)
    return {name: sha256(data) for name, data in members.items()}


def make_invalid_export_error(message: str, path: Path) -> MsmAbError:
    fix = "Get the file again, or write it again with `msmab export`."
    return refusal("run-invalid", message, path, fix=fix)


def _check_zip_member(info: zipfile.ZipInfo, path: Path) -> None:
    # The name is parsed as a Windows path, to catch both kinds of slash and drive letters.
    name = PureWindowsPath(info.filename)
    if name.anchor or ".." in name.parts:
        raise make_invalid_export_error(
            f"its member {excerpt(info.filename)} points outside the file", path
        )
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise make_invalid_export_error(
            f"its member {excerpt(info.filename)} is packed in another way", path
        )


def _check_export_size_limits(sizes: list[int], path: Path) -> None:
    if len(sizes) > MAX_MEMBERS or sum(sizes) > MAX_UNPACKED_BYTES:
        message = (
            f"the export has {len(sizes):,} members of {sum(sizes) // MIB:,} MiB in all; the "
            f"limits are {MAX_MEMBERS:,} and {MAX_UNPACKED_BYTES // MIB} MiB"
        )
        raise refusal("file-too-large", message, path, fix=_EXPORT_IN_PARTS)
