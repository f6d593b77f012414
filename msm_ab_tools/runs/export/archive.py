"""The zip file of an export. It may come from a stranger, so nothing in it is ever unpacked."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from msm_ab_tools.core.findings import MsmAbError, cause, excerpt, refusal
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.files import MIB, json_bytes, parse_json, read_bytes
from msm_ab_tools.schemas import refuse_newer_format

FORMAT_VERSION = 1
MAX_MEMBERS = 50_000
MAX_UNPACKED_BYTES = 512 * MIB
_INDEX = "index.json"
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


def pack(members: Mapping[str, bytes], path: Path) -> bytes:
    """Equal members give equal bytes, since no time or system is recorded."""
    members = {_INDEX: json_bytes(_make_index(members)), **members}
    _check_size(list(map(len, members.values())), path)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.external_attr = 3, 0o644 << 16  # a plain file on Unix
            archive.writestr(info, data, zipfile.ZIP_DEFLATED, compresslevel=9)
    return buffer.getvalue()


def unpack(path: Path) -> dict[str, bytes]:
    """The members, if they are exactly those that the index lists."""
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
            _check_size([info.file_size for info in infos], path)
            for info in infos:
                _check_member(info, path)
            # Asked for a size, zipfile unpacks no more than that, whatever the member holds.
            members = {i.filename: archive.open(i).read(i.file_size + 1) for i in infos}
    except _ZIP_ERRORS as error:
        raise refuse_export(f"it is not a whole zip file ({cause(error)})", path) from None
    if len(members) < len(infos) or _INDEX not in members:
        raise refuse_export(f"it has no {_INDEX}, or two members of one name", path)
    index = parse_json(members.pop(_INDEX).decode(errors="replace"), path / _INDEX)
    refuse_newer_format(index, FORMAT_VERSION, path)
    if index != _make_index(members):
        raise refuse_export(f"its members do not have the hashes that its {_INDEX} lists", path)
    return members


def _make_index(members: Mapping[str, bytes]) -> dict[str, object]:
    hashes = {name: sha256(data) for name, data in members.items()}
    return {"format_version": FORMAT_VERSION, "sha256": hashes}


def refuse_export(message: str, path: Path) -> MsmAbError:
    return refusal(
        "run-invalid",
        message,
        path,
        fix="Get the file again, or write it again with `msmab export`.",
    )


def _check_member(info: zipfile.ZipInfo, path: Path) -> None:
    # A Windows path takes both kinds of slash, and knows drives.
    name = PureWindowsPath(info.filename)
    if name.anchor or ".." in name.parts:
        raise refuse_export(f"its member {excerpt(info.filename)} points outside the file", path)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise refuse_export(f"its member {excerpt(info.filename)} is packed in another way", path)


def _check_size(sizes: list[int], path: Path) -> None:
    if len(sizes) > MAX_MEMBERS or sum(sizes) > MAX_UNPACKED_BYTES:
        message = (
            f"the export has {len(sizes):,} members of {sum(sizes) // MIB:,} MiB in all; the "
            f"limits are {MAX_MEMBERS:,} and {MAX_UNPACKED_BYTES // MIB} MiB"
        )
        raise refusal("file-too-large", message, path, fix="Export the study in parts.")
