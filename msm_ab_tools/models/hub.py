"""Single files from the hub, all at one commit. A repository may be huge, so none is listed."""

from pathlib import Path

from msm_ab_tools.core.findings import MsmAbError, cause, refusal
from msm_ab_tools.io.hub import commit_of, diagnose_hub_error
from msm_ab_tools.models.source import HubAccess, Source


def unavailable(code: str, message: str, place: str | None, error: BaseException) -> MsmAbError:
    """The refusal for a failure to load. If the hub turned the request down, it says why."""
    failure = diagnose_hub_error(error)
    if failure.fix:
        message = f"it is no local folder, and {failure.reason}"
    return refusal(code, message, place, fix=failure.fix)


def refuse_if_turned_down(source: Source, access: HubAccess, name: str, code: str) -> None:
    """transformers takes a file that the hub turns down for one that does not exist."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    if source.folder:
        return
    file = source.location, source.in_repository(name)
    try:
        if try_to_load_from_cache(*file, access.cache_dir, source.revision) is None:
            get_hf_file_metadata(hf_hub_url(*file, revision=source.revision), token=access.token)
    except Exception as error:
        if diagnose_hub_error(error).fix:
            raise unavailable(code, cause(error), str(source), error) from error


def has_file(source: Source, name: str, access: HubAccess) -> bool:
    if source.folder:
        return (source.folder / name).is_file()
    # transformers' has_file is not used, since it finds every file in a renamed repository.
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    path = source.in_repository(name)
    try:
        url = hf_hub_url(source.location, path, revision=source.revision)
        get_hf_file_metadata(url, token=access.token)
    except (EntryNotFoundError, HFValidationError):
        return False
    except Exception:  # transformers will then load from the cache, or say why it cannot.
        cached = try_to_load_from_cache(source.location, path, access.cache_dir, source.revision)
        return isinstance(cached, str)
    return True


class HubFolder:
    """One folder of a repository, at the commit that its revision names now."""

    def __init__(self, source: Source, access: HubAccess, first_file: str, code: str) -> None:
        """Download `first_file` to learn the commit. If that fails, raise the error `code`."""
        self._source, self._access, self._code = source, access, code
        self.unknown: set[str] = set()
        """The files that were asked for, are not in the cache, and could not be looked up."""
        try:
            path = self._download(first_file, source.revision)
        except Exception as error:
            message = "there is no such folder"
            # If the folder ckpt exists, ckpt/seed9 is more likely a mistyped path than a hub id.
            if Path(source.location.partition("/")[0]).is_dir():
                raise refusal(code, message, str(source)) from error
            message += f", and the hub gives no {first_file} for it ({cause(error)})"
            raise unavailable(code, message, str(source), error) from error
        self.path = path.parents[len(Path(first_file).parts) - 1]
        self.commit = commit_of(path)

    def fetch(self, name: str) -> bool:
        """Download the file if need be, and return whether it is now in `path`."""
        from huggingface_hub import try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        source = self._source
        cached = try_to_load_from_cache(
            source.location, source.in_repository(name), self._access.cache_dir, self.commit
        )
        if cached is not None:  # The cache also remembers that a file does not exist.
            return isinstance(cached, str)
        if self.unknown:  # The hub is out of reach, and each further try would be slow.
            self.unknown.add(name)
            return False
        try:
            self._download(name, self.commit)
        except Exception as error:
            if diagnose_hub_error(error).fix:
                raise unavailable(self._code, cause(error), str(source), error) from error
            is_absent = isinstance(error, EntryNotFoundError)
            if not is_absent or isinstance(error, LocalEntryNotFoundError):
                self.unknown.add(name)
            return False
        return True

    def _download(self, name: str, revision: str | None) -> Path:
        from huggingface_hub import hf_hub_download

        token, cache_dir = self._access.token, self._access.cache_dir
        file = self._source.location, self._source.in_repository(name)
        return Path(hf_hub_download(*file, revision=revision, token=token, cache_dir=cache_dir))
