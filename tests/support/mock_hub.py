"""A model hub on loopback, for the real hub client."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def commit_of(revision):
    return hashlib.sha1(revision.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if answer := self.server.turn_down(self.path, self.headers.get("Authorization")):
            return self._turn_down(*answer)
        if self.path.startswith("/api/models/"):
            return self._list() if "/tree/" in self.path else self._describe()
        repository, _, rest = unquote(self.path.partition("?")[0][1:]).partition("/resolve/")
        revision, _, name = rest.partition("/")
        known = {
            key: r
            for r in self.server.repositories.get(repository, {})
            for key in (r, commit_of(r))
        }
        path = known.get(revision) and self.server.repositories[repository][known[revision]] / name
        body = path.read_bytes() if path and path.is_file() else None
        self.send_response(404 if body is None else 200)
        if path:
            self.send_header("X-Repo-Commit", commit_of(known[revision]))
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound" if path else "RepoNotFound")
        self.send_header("ETag", f'"{hashlib.sha256(body or b"").hexdigest()}"')
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET" and body is not None:
            self.server.downloads.append(name)
            self.wfile.write(body)

        return None

    do_HEAD = do_GET

    def _turn_down(self, status, error_code=None):
        self.send_response(status)
        if error_code:
            self.send_header("X-Error-Code", error_code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _describe(self):
        repository, _, revision = unquote(self.path.partition("?")[0][12:]).partition("/revision/")
        revisions, revision = self.server.repositories.get(repository, {}), revision or "main"
        if revision not in revisions:
            return self._turn_down(404, "RevisionNotFound" if revisions else "RepoNotFound")
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps({"id": repository, "sha": commit_of(revision)}).encode())

    def _list(self):
        repository, _, rest = unquote(self.path.partition("?")[0][12:]).partition("/tree/")
        revision, _, inside = rest.partition("/")
        revisions = self.server.repositories.get(repository, {})
        root = next((revisions[r] for r in revisions if revision in (r, commit_of(r))), None)
        if root is None or not (root / inside).is_dir():
            self._turn_down(404, "EntryNotFound" if root else "RepoNotFound")
            return
        kinds = {
            path: "directory" if path.is_dir() else "file" for path in (root / inside).iterdir()
        }
        entries = [
            {"type": kind, "path": str(path.relative_to(root)), "size": 0, "oid": "0"}
            for path, kind in kinds.items()
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(entries).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(repositories, cache, monkeypatch):
    """`repositories` maps a name to its revisions, and each of those to a folder.

    Set the server's `turn_down` to a function of a request's path and credentials that may give a
    status and the hub's error code.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repositories, server.downloads = repositories, []
        server.turn_down = lambda path, credentials: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_hub_at(server.server_port, cache, monkeypatch)
        try:
            yield server
        finally:
            server.shutdown()


def point_hub_at(port, cache, monkeypatch):
    """Send the real hub client to a loopback port, with an empty cache and no token."""
    from huggingface_hub import constants, hf_api
    from transformers.utils import hub

    endpoint = f"http://127.0.0.1:{port}"
    if hasattr(hub, "hf_api"):  # transformers keeps one client for the whole process.
        monkeypatch.setattr(hub.hf_api(), "endpoint", endpoint)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    # This took its copy when it was imported.
    monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client's waits between tries
