"""Downloads, revisions and their errors, against a stand-in for the hub on the loopback address."""

import hashlib
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from loras_keras import InputError
from loras_keras.parsing.backbones.loading import load_backbone
from tests.parsing.backbones.checkpoints import write

COMMITS = {"main": "a" * 40, "v1": "b" * 40}
FAILURES = {
    "absent": (401, "RepoNotFound"),
    "gated": (403, "GatedRepo"),
    "mirrored": (404, None),
    "busy": (503, None),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, _, repository, _, revision, name = self.path.split("/")
        commit, path = COMMITS.get(revision, revision), self.server.folder / name
        status, code, body = 200, None, b""
        if repository in FAILURES:
            status, code = FAILURES[repository]
        elif commit not in COMMITS.values():
            status, code = 404, "RevisionNotFound"
        elif not path.exists():
            status, code = 404, self.server.no_file
        else:
            body = path.read_bytes()
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("X-HF-Warning", f"{self.server.server_port}; Please set a HF_TOKEN.")
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.downloads.append((commit, name))
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.downloads, server.no_file = tmp_path / "repository", [], "EntryNotFound"
    write(server.folder, "bert")
    (server.folder / "pytorch_model.bin").touch()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The client reads HF_ENDPOINT and its other variables into these, when it is imported.
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "branch", "no_file"),
    [("me/model", "main", "EntryNotFound"), ("hf://me/model@v1", "v1", None)],
)
def test_one_commit_is_downloaded_quietly_and_then_loads_offline(
    hub, caplog, monkeypatch, name, branch, no_file
):
    hub.no_file = no_file
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [caplog.handler])
    assert load_backbone(name, []).revision == COMMITS[branch]
    needed = "config.json", "vocab.txt", "model.safetensors"
    assert hub.downloads == [(COMMITS[branch], file) for file in needed]
    stop(hub)
    assert load_backbone(name, []).revision == COMMITS[branch]
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("me/absent", "no such repository.*check the name"),
        ("me/mirrored", "no such repository.*check the name"),
        ("me/gated", "gated; accept its terms"),
        ("me/model@v2", "no such revision"),
        ("me/busy", "status 503; try again later"),
        ("hf://me/a/b", "owner/name"),
    ],
)
def test_each_refusal_of_the_hub_has_its_own_advice(hub, name, message):
    with pytest.raises(InputError, match=message) as raised:
        load_backbone(name, [])
    assert "connection" not in str(raised.value)


def test_a_refused_model_is_not_downloaded(hub):
    write(hub.folder, "bert", hidden_act="relu")
    with pytest.raises(InputError, match="hidden_act"):
        load_backbone("me/model", [])
    assert hub.downloads == [(COMMITS["main"], "config.json")]


def test_a_lost_connection_is_not_taken_for_a_missing_model_or_file(hub):
    (hub.folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"no model\.safetensors.*'me/model'"):
        load_backbone("me/model", [])
    assert "pytorch_model.bin" not in dict(map(reversed, hub.downloads))
    stop(hub)
    for name in "me/model", "me/other":
        with pytest.raises(InputError, match=r"cannot be reached.*check the connection"):
            load_backbone(name, [])
