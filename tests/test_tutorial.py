import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import loras_keras as lk
from loras_keras.parsing.cli.app import app
from tests.helpers import ROOT

QUICK = {
    "train": " --backbone tiny-compact --set network=span_parser --epochs 12 --set batch_size=16",
    "export": " --format onnx --bits 32",
}


@pytest.mark.ci
def test_the_tutorial_runs(tmp_path, monkeypatch):
    """Numbered copies of the rows stand for a team's few hundred, and a tiny encoder for e5."""
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for name, content in re.findall(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```', text):
        header, rows = content.split("\n", 1)
        copies = (re.sub(r'(?m)^"?(?=.)', rf"\g<0>{i} ", rows) for i in range(12))
        Path(name).write_text("".join([header, "\n", *copies]) if "," in header else content)
    for command in re.findall(r"(?m)^loras (.*)", text):
        quick = QUICK.get(command.split()[0], "")
        result = CliRunner().invoke(app, shlex.split(command + quick), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert lk.Parser.load("model2").parse(["drop my booking"])[0].intent == "cancel"
    (nested,) = lk.Parser.load("reminders").parse(["3 remind me to call Tom on Sunday"])
    assert nested.tree.startswith("[IN:remind [SL:task [IN:call call [SL:person Tom ] ] ]")
    assert all(Path(path).exists() for path in ("wrong.xlsx", "report/index.html", "export"))
