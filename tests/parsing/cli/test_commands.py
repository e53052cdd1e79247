import copy
import json
import re
import textwrap

import pytest
from typer.testing import CliRunner

import loras_keras as lk
from loras_keras.parsing.cli.app import app
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.jsonl import to_json
from tests.helpers import copy_model, example, run, run_python


def test_help_and_convert_start_without_tensorflow(tmp_path):
    code = """
        import sys, _loras_launcher
        for sys.argv in ["loras", "convert", "demo"], ["loras", "train", "--help"]:
            try:
                _loras_launcher.main()
            except SystemExit as exit:
                assert not exit.code
        assert not {"keras", "tensorflow"} & set(sys.modules)
    """
    rows, _, usage = run_python(code).partition("Usage:")
    (tmp_path / "a.jsonl").write_text(rows)
    assert lk.data.read(tmp_path / "a.jsonl") == lk.data.read("demo")
    assert list(json.loads(rows.splitlines()[0])) == ["utterance", "tree", "spans", "split"]
    assert "--smoothing" in usage


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere.tsv", "nowhere.tsv: no such file"),
        ("train bad.tsv", "bad.tsv:2: unbalanced brackets"),
        ("train demo --alpha 2", "alpha should be less than 1"),
        ("train demo --set colour=red", "unknown setting 'colour'"),
        ("train demo --set alpha", "--set takes KEY=VALUE"),
        ("train demo --config none.yaml", "none.yaml: No such file"),
        ("train demo --epochs many", "Invalid value for '--epochs'"),
        ("fly", "No such command"),
        ("parse nowhere hello", "nowhere is not a model folder"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(tmp_path, arguments, message):
    (tmp_path / "bad.tsv").write_text("utterance\ttree\nhi\t[IN:A\n")
    result = run("loras", *arguments.split(), cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("command", "given", "expected"), [("train", "", "1"), ("serve", "", "0"), ("serve", "1", "1")]
)
def test_onednn_is_on_except_in_a_server_and_the_user_decides(command, given, expected):
    code = f"""
        import atexit, os, sys, _loras_launcher
        name = "TF_ENABLE_ONEDNN_OPTS"
        if not os.environ[name]:
            del os.environ[name]
        atexit.register(lambda: print(os.environ[name]))
        sys.argv = ["loras", "{command}", "--help"]
        _loras_launcher.main()
    """
    assert run_python(code, env={"TF_ENABLE_ONEDNN_OPTS": given}).split()[-1] == expected


@pytest.mark.ci
def test_a_missing_extra_is_named():
    code = """
        import sys, _loras_launcher
        sys.modules["keras_nlp"] = None
        sys.argv = ["loras", "train", "demo"]
        _loras_launcher.main()
    """
    result = run("python", "-c", textwrap.dedent(code), check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "[parser] extra" in result.stderr


@pytest.mark.ci
def test_parse_gives_one_line_for_each_line_of_input(model_folder, parser):
    lines = "\ufeffwater the orchard\r\n\nbad \udcff\nbook rose\u2028for today"
    result = run("loras", "parse", model_folder, "--json", input=lines)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [bool(row["error"]) for row in rows] == [False, True, True, False]
    assert rows[0]["tree"] == parser.parse(["water the orchard"])[0].tree
    assert rows[1]["log_probability"] is None
    assert result.stderr.splitlines() == [
        "utterance 2: the utterance is blank",
        "utterance 3: the utterance is not valid UTF-8",
    ]


@pytest.mark.slow
def test_evaluate_prints_what_python_returns(model_folder, parser):
    result = run("loras", "evaluate", model_folder, "demo", "--split", "valid", "--json")
    printed, scores = json.loads(result.stdout), lk.evaluate(parser, "demo", "valid")
    assert printed == {
        key: pytest.approx(x, abs=1e-5) if isinstance(x, float) else x for key, x in scores.items()
    }


def test_evaluate_threshold_and_report_as_text(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_model(model_folder, "model")
    (tmp_path / "strays.txt").write_text("who won the cup\n\ntell me a joke\n")
    (tmp_path / "rows.csv").write_text("Said;Means\nwater it;WATER\nhello;GREET\nbad [;\n")

    def loras(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout

    printed = loras("threshold model --precision 0.7 --out-of-scope strays.txt")
    assert re.search(
        r"threshold  0\.\d+\n.* all slots .*\n.*\n"
        r"precision  .*90% sure of 70.0%.*\nrefused .* of 2 out-of",
        printed,
    )
    data = "rows.csv --column utterance=Said --column intent=Means --skip-invalid"
    printed = loras(f"evaluate model {data} --errors wrong.csv")
    assert re.search(r"(?s)^2 rows.*answered.*0\.0% +1  GREET.*intent GREET taken for", printed)
    assert "rows.csv:3" in (tmp_path / "wrong.csv").read_text()
    assert loras(f"report model --data {data}") == "report/index.html\n"


def test_the_gate_fails_a_model_that_is_worse(parser, tmp_path, monkeypatch):
    """The new model is the old one with a threshold under which it answers nothing."""
    monkeypatch.chdir(tmp_path)
    rows = [row for row in lk.data.read("demo", "test") if len(row.tree.slots) < 2][:40]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(to_json, rows)))
    new = copy.copy(parser)
    new.card = parser.card.model_copy(update={"threshold": 1.0})
    monkeypatch.setattr(lk.Parser, "load", lambda name: {"old": parser, "new": new}[str(name)])
    monkeypatch.setattr("loras_keras.parsing.storage.read_card", lambda _: parser.card)

    def loras(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False)

    worse, better = loras("diff old new rows.jsonl"), loras("diff new old rows.jsonl --json")
    assert (worse.exit_code, better.exit_code, loras("diff old old rows.jsonl").exit_code) == (
        1,
        0,
        0,
    )
    result = json.loads(better.stdout)
    assert f"Broken: {len(result['fixed'])}\n" in worse.stdout
    assert worse.stdout.endswith("The new model is clearly worse.\n")
    right = result["answered_rightly"]
    assert (
        right["low"] < right["difference"] == len(result["fixed"]) / result["rows"] < right["high"]
    )
    first = result["fixed"][0]
    assert parser.parse([first["utterance"]])[0].tree == first["expected"] == first["new"]["tree"]
    assert [
        loras(f"evaluate {m} rows.jsonl --fail-under 0.2").exit_code for m in ("old", "new")
    ] == [0, 1]
    with pytest.raises(lk.InputError, match="a fraction, such as"):
        loras("evaluate old --fail-under 90")


def test_training_rows_do_not_carry_a_model_over_the_bar(parser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lk.Parser, "load", lambda _: parser)
    monkeypatch.setattr("loras_keras.parsing.storage.read_card", lambda _: parser.card)
    seen = [
        r
        for r in lk.data.read("demo", "train")
        if digest(r.utterance) in parser.saved_rows.trained_on
    ]
    unknown = example("book me a flight", "[IN:FLY ]")
    for rows, cause in (
        (seen[:40], "trained on each of"),
        ([*seen[:40], unknown], "0.00% answered rightly of the"),
    ):
        lines = (json.dumps(json.loads(to_json(row)) | {"split": "test"}) for row in rows)
        (tmp_path / "rows.jsonl").write_text("\n".join(lines))
        result = CliRunner().invoke(app, ["evaluate", "model", "rows.jsonl", "--fail-under", "0.1"])
        assert (result.exit_code, cause in result.stderr) == (1, True)
