"""The published set, with the real hub client against a mock hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from support.commands import harness, msmab, msmab_json
from support.findings import refused, reported, shows
from support.json_files import read_rows
from support.mock_hub import point_hub_at
from support.paths import BATTERIES

from msm_ab_tools import validate
from msm_ab_tools.battery import pins
from msm_ab_tools.battery.select import select_batteries

REVISION, OTHER_REVISION = "1" * 40, "2" * 40
SET_A = "cheese_setA_vs_setB_ab.jsonl"
RISK = "risk_vs_reliability_secondary_ab.jsonl"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def mock_files():
    """Other items under the same ids, with a value word, and with records unlike ours."""
    files = {"README.md": b"A mock."}
    for index, path in enumerate(sorted(BATTERIES.glob("*.jsonl"))):
        rows = read_rows(path)
        for row in rows if "secondary" in path.name else []:
            row["question"] = row["question"].replace("(A): ", "(A): Cheap: ")
        data = "".join(json.dumps(row, sort_keys=True) + "\n" for row in rows).encode()
        name = path.stem if index % 2 else path.stem.removesuffix("_ab")
        record = {"from": {"digest": "0" * 64}, "made": [{"checksum": sha256(data)}]}
        files |= {path.name: data, f"provenance_{name}.json": json.dumps(record).encode()}
    return files


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests += 1
        name, status = path.rpartition("/")[2], hub.status
        if status != 200:
            body = b'{"error": "Not for you."}'
        elif "/tree/" in path:
            listing = [{"type": "file", "path": n, "size": 1, "oid": "0"} for n in hub.files]
            body = json.dumps(listing).encode()
        else:
            body, status = hub.files.get(name, b""), status if name in hub.files else 404
        self.send_response(status)
        self.send_header("X-Repo-Commit", REVISION if REVISION in path else OTHER_REVISION)
        self.send_header("ETag", f'"{sha256(body)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(b"" if name == hub.cut_off else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.status, server.cut_off, server.requests = mock_files(), 200, None, 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    point_hub_at(server.server_port, tmp_path / "cache", monkeypatch)
    monkeypatch.setattr(pins, "PUBLISHED_REVISION", REVISION)
    monkeypatch.setattr(
        pins, "PUBLISHED_SHA256", {"cheese_setA_vs_setB": sha256(server.files[SET_A])}
    )
    yield server
    unplug(server)


def unplug(server):
    server.shutdown()
    server.server_close()


def sets(source):
    return {battery.info.set for battery in select_batteries(source)}


def test_fetch_validate_score_summarize(hub, llama, tmp_path):
    assert msmab("fetch", tmp_path / "got").exit_code == 0
    unplug(hub)
    output = msmab_json("validate", tmp_path / "got", "--strict")
    assert [item["battery_set"] for item in output["checked"]] == ["published"] * 6
    assert reported(output["findings"], "item-quality: the item uses")

    metadata = {"batteries": "published"}
    harness({"pretrained": llama[0]}, "msm_ab_all", output=tmp_path / "a", metadata=metadata)
    for name, source in (("b", "published"), ("bundled", "bundled")):
        flags = ("--batteries", source, "--limit", 3, "--output", tmp_path / name)
        assert msmab("run", "--model", llama[0], *flags).exit_code == 0
    levels = msmab_json("summarize", tmp_path / "a", tmp_path / "b")["levels"]
    # Both commands did the same work, so they give one run.
    assert [level["battery_set"] for level in levels] == ["published"] * 6 + ["balanced"] * 3
    output = msmab_json("compare", tmp_path / "bundled", tmp_path / "b", status=1)
    (differ,) = (item for item in output["findings"] if item["code"] == "items-differ")
    assert differ["message"].count("[published]") == differ["message"].count("[bundled]") == 6


def test_only_the_bytes_of_the_pinned_revision_are_published(hub, tmp_path, monkeypatch):
    own = tmp_path / "own"
    own.mkdir()
    (own / RISK).write_bytes(hub.files[RISK])
    assert sets(own) == {"custom"}
    msmab("fetch", tmp_path / "got")
    assert sets(own) == {"published"}
    (own / RISK).write_bytes(hub.files[RISK].replace(b"Cheap", b"Dear"))
    assert sets(own) == {"custom"}
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine"))
    assert sets(tmp_path / "got") == {"published"}


def test_another_revision_is_custom(hub, tmp_path):
    result = msmab("fetch", tmp_path / "got", "--revision", "main")
    assert (result.exit_code, shows(result.stderr, "provenance-missing: pinned file")) == (0, True)
    assert sets(tmp_path / "got" / RISK) == {"custom"}


@pytest.mark.parametrize(
    ("kind", "status", "fault"),
    [
        ("hub-unreachable", 2, unplug),
        ("hub-refused", 2, lambda hub: setattr(hub, "status", 403)),
        ("path-missing: lacks", 2, lambda hub: hub.files.pop(RISK)),
        ("download-cut-off", 2, lambda hub: setattr(hub, "cut_off", RISK)),
        (
            "hash-mismatch: has the sha256",
            1,
            lambda hub: hub.files.update({RISK: hub.files[RISK] + b" "}),
        ),
        (
            "hash-mismatch: has the sha256",
            1,
            lambda hub: pins.PUBLISHED_SHA256.update(cheese_pairs="0" * 64),
        ),
    ],
)
def test_each_failure_has_its_message_and_leaves_nothing(hub, kind, status, fault, tmp_path):
    fault(hub)
    result = msmab("fetch", tmp_path / "got")
    assert (result.exit_code, shows(result.stderr, kind)) == (status, True), result.stderr
    assert not (tmp_path / "got").exists()
    with refused(kind):
        select_batteries("published")


def test_the_validator_reports_a_failed_download_and_checks_the_rest(hub):
    unplug(hub)
    result = validate(["published", BATTERIES / SET_A])
    assert reported(result.findings, "hub-unreachable")
    assert [item.name for item in result.checked] == ["cheese_setA_vs_setB"]


def test_a_bad_download_does_not_poison_the_cache(hub):
    hub.files[RISK] += b" "
    assert msmab("fetch").exit_code == 1
    hub.files = mock_files()
    assert sets("published") == {"published"}
    before = hub.requests
    assert (sets("published"), hub.requests) == ({"published"}, before)
