"""Single files from the hub, all at one commit. A repository may be huge, so none is listed."""

import os
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError, refusal, summarise_error
from msm_ab_tools.io.hub import diagnose_hub_error, read_commit_from_cache_path
from msm_ab_tools.models.source import HubAccess, ModelSource


def make_load_error(
    error_code: str, message: str, place: str | None, error: BaseException
) -> MsmAbError:
    """Make the error for a failure to load, with the Hub's reason if it denied the request."""
    failure = diagnose_hub_error(error)
    if failure.fix:
        message = f"it is no local folder, and {failure.reason}"
    return refusal(error_code, message, place, fix=failure.fix)


def find_in_cache(source: ModelSource, file_name: str, access: HubAccess) -> object:
    """Look a file up in the local Hugging Face cache.

    Return its path as a string, None if the cache knows nothing of it, or another object if the
    file is known not to exist.
    """
    from huggingface_hub import try_to_load_from_cache

    file = source.make_path_in_repository(file_name)
    return try_to_load_from_cache(source.location, file, access.cache_dir, source.revision)


def _require_file_on_hub(source: ModelSource, file_name: str, access: HubAccess) -> None:
    """Raise the Hub's error if the file is missing or cannot be accessed. Nothing is downloaded."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(
        source.location, source.make_path_in_repository(file_name), revision=source.revision
    )
    get_hf_file_metadata(url, token=access.token)


def refuse_if_hub_denies_file(
    source: ModelSource, access: HubAccess, file_name: str, error_code: str
) -> None:
    """Raise if the Hub denies access to the file, which transformers would take as missing."""
    try:
        if not source.folder and find_in_cache(source, file_name, access) is None:
            _require_file_on_hub(source, file_name, access)
    except Exception as error:
        if diagnose_hub_error(error).fix:
            raise make_load_error(error_code, summarise_error(error), str(source), error) from error


def has_file(source: ModelSource, file_name: str, access: HubAccess) -> bool:
    """Return whether the folder or Hub repository has the file.

    transformers' own has_file is not used, since it says yes to any file in a renamed repository.
    """
    if source.folder:
        # Path.is_file would raise in a subfolder that we may not enter, such as lost+found.
        return os.path.isfile(source.folder / file_name)  # noqa: PTH113
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    try:
        _require_file_on_hub(source, file_name, access)
    except (EntryNotFoundError, HFValidationError):
        return False
    except Exception:  # transformers will then load from the cache, or say why it cannot.
        return isinstance(find_in_cache(source, file_name, access), str)
    return True


class HubFolder:
    """One folder of a repository, at the commit that its revision names now."""

    def __init__(
        self, source: ModelSource, access: HubAccess, first_file: str, error_code: str
    ) -> None:
        """Download `first_file` to learn the commit. A failure is raised with `error_code`."""
        self._source, self._access, self._error_code = source, access, error_code
        self.unreachable_files: set[str] = set()
        """The files that were asked for, are not in the cache, and could not be looked up."""
        try:
            path = self._download(first_file)
        except Exception as error:
            message = "there is no such folder"
            # If the folder ckpt exists, ckpt/seed9 is more likely a mistyped path than a hub id.
            if Path(source.location.partition("/")[0]).is_dir():
                raise refusal(error_code, message, str(source)) from error
            message += f", and the hub gives no {first_file} for it ({summarise_error(error)})"
            raise make_load_error(error_code, message, str(source), error) from error
        self.path = path.parent
        self.commit = read_commit_from_cache_path(path)
        self._source = replace(source, revision=self.commit)

    def fetch(self, file_name: str) -> bool:
        """Download the file if need be, and return whether it is now in `path`."""
        from huggingface_hub.errors import RemoteEntryNotFoundError

        cached = find_in_cache(self._source, file_name, self._access)
        if cached is not None:  # The cache also remembers that a file does not exist.
            return isinstance(cached, str)
        if self.unreachable_files:  # The hub is out of reach, and each further try would be slow.
            self.unreachable_files.add(file_name)
            return False
        try:
            self._download(file_name)
        except RemoteEntryNotFoundError:
            return False
        except Exception as error:
            if diagnose_hub_error(error).fix:
                raise make_load_error(
                    self._error_code, summarise_error(error), self._source.path, error
                ) from error
            self.unreachable_files.add(file_name)
            return False
        return True

    def _download(self, file_name: str) -> Path:
        from huggingface_hub import hf_hub_download

        source, access = self._source, self._access
        path = hf_hub_download(
            source.location,
            source.make_path_in_repository(file_name),
            revision=source.revision,
            token=access.token,
            cache_dir=access.cache_dir,
        )
        return Path(path)
