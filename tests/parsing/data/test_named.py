import functools
import hashlib
import threading
from collections import Counter
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.datasets import demo, named
from loras_keras.parsing.data.jsonl import to_json

TABLE = b"domain\tutterance\tsemantic_parse\ntimer\tstop\t[IN:STOP stop ]\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder that a loopback server offers as TOPv2."""
    folder = tmp_path / "served"
    folder.mkdir()
    files = [f"timer_{split}.tsv" for split in ("train", "eval", "test")]
    for file in files:
        (folder / file).write_bytes(TABLE)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        checksums = {f"topv2/{file}": hashlib.sha256(TABLE).hexdigest() for file in files}
        monkeypatch.delenv("LORAS_DATA_DIR", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(named, "_SOURCES", {"topv2": f"http://127.0.0.1:{server.server_port}/"})
        monkeypatch.setattr(named, "_checksums", lambda: checksums)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        yield folder
        server.shutdown()


def test_a_download_is_cached(served):
    rows = read("topv2/timer")
    assert [row.split for row in rows] == ["train", "valid", "test"]
    for path in served.iterdir():
        path.unlink()
    assert read("topv2/timer") == rows


def test_a_changed_file_is_refused_and_not_kept(served, tmp_path):
    (served / "timer_train.tsv").write_bytes(TABLE + b"\n")
    with pytest.raises(InputError, match="does not have the expected SHA-256"):
        read("topv2/timer")
    assert not list((tmp_path / "cache").rglob("*.tsv"))


def test_a_failed_download_says_what_to_do(served):
    (served / "timer_eval.tsv").unlink()
    with pytest.raises(InputError, match=r"could not download .*timer_eval.tsv.*LORAS_DATA_DIR"):
        read("topv2/timer")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("snips", "label is missing; put it there, or unset LORAS_DATA_DIR"),
        ("topv2/cooking", "no topv2/cooking; the domains are alarm, event,"),
        ("topv2/alarm@25spis", "has reminder and weather"),
        ("snipz", "no such file or folder; name one, or a data set"),
    ],
)
def test_sets_that_cannot_be_found(tmp_path, monkeypatch, name, message):
    monkeypatch.setenv("LORAS_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=message):
        read(name)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("snips", [13084, 700, 700]),
        ("atis", [4478, 500, 893]),
        ("topv2/weather@25spis", [176, 147, 5682]),
    ],
)
def test_public_sets_have_their_published_sizes(data_dir, tmp_path, name, sizes):
    rows = read(name)
    assert Counter(row.split for row in rows) == dict(
        zip(["train", "valid", "test"], sizes, strict=True)
    )
    (tmp_path / "a.jsonl").write_text("\n".join(map(to_json, rows)), "utf-8")
    assert read(tmp_path / "a.jsonl") == rows


def test_the_checksums_are_those_of_the_files(data_dir):
    for file, checksum in named._checksums().items():
        assert hashlib.sha256((data_dir / file).read_bytes()).hexdigest() == checksum


def test_demo_is_seeded_nested_ambiguous_and_holds_wordings_out():
    rows = read("demo")
    assert rows == list(demo.generate()) != list(demo.generate(seed=1))
    assert len({row.tree.name for row in rows}) == 6
    assert any(slot.slots[1:] for row in rows for slot in row.tree.slots)
    assert len({(row.utterance, str(row.tree)) for row in rows}) > len({r.utterance for r in rows})
    assert {row.split for row in rows if "how do i grow" in row.utterance} == {"valid"}
    assert {row.split for row in rows if "to weed" in row.utterance} == {"test"}
