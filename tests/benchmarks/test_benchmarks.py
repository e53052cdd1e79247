"""Every benchmark runs at a tiny size, and prints its table. No test looks at a time."""

import contextlib
import importlib.util
import io
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from loras_keras.parsing.cli.app import app
from tests.helpers import ROOT, run

pytestmark = [
    pytest.mark.ci,
    pytest.mark.usefixtures("tiny_data"),
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc"),
]
COST = r"[\d,.]+ ms, -?[\d,]+ MB"


def rows_of(text):
    """Returns the cells of every table's lines, headers included."""
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def in_this_process(main):
    """Stands in for the `subprocess` module, where it would start Python on a script."""

    def run(command, **_):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(*command[2:])
        return subprocess.CompletedProcess(command, 0, output.getvalue())

    return SimpleNamespace(run=run, PIPE=subprocess.PIPE)


def test_every_benchmark_has_a_tiny_run():
    """A script needs a test of its name. Any other file must be named by a script."""
    texts = {path.stem: path.read_text("utf-8") for path in ROOT.glob("benchmarks/*.py")}
    tested = {name for name in texts if f"test_{name}" in globals()}
    used = re.findall(r'from (\w+) import|with_name\("(\w+)\.py"', "".join(map(texts.get, tested)))
    assert texts.keys() - tested - {"".join(groups) for groups in used} == set()


@pytest.mark.usefixtures("eager")
def test_losses(script, capsys):
    sizes = {"SIZES": [(4, 30)], "TENFOLD": [((2, 30), (20, 30))], "HEAD": (4, 3, 30)}
    sizes |= {"FIT_ROWS": 4, "FIT_CLASSES": [3], "FIT_ROUNDS": 1, "FIT_METHODS": ["uniform"]}
    losses = script("losses", **sizes, ROUNDS=1, ROUNDS_WITH_FEW_CLASSES=1, MODES=["graph"])
    losses.main("memory")
    assert all(cell.isdigit() for _, cell in rows_of(capsys.readouterr().out)[1:])
    losses.main("sizes", "fit", "scaling", "head")
    _, *costs, _, fit, _, scaling, _, head = rows_of(capsys.readouterr().out)
    assert {"Keras, graph", "uniform, graph", "LoRAS, graph"} <= {name for name, _ in costs}
    assert all(re.fullmatch(r"[\d.]+ \([\d.,]+ ms\)", cell) for _, cell in costs)
    assert all(re.fullmatch(COST, cell) for cell in head[1:])
    assert (fit[0], scaling[:3]) == ("3", ["2 × 30", "20 × 30", "graph"])
    with pytest.raises(SystemExit, match="Usage"):
        losses.main("other")


def test_structural(script, capsys):
    script(
        "structural", TREE_POINTS=[20], FIT_SIZES=[(300, 2)], BIAS_POINTS=40, BIAS_DRAWS=1
    ).main()
    _, tree, _, defaults, k_means, _, *bias = rows_of(capsys.readouterr().out)
    assert all(re.fullmatch(COST, cell) for cell in [*tree[1:], defaults[3], k_means[3]])
    assert [row[0] for row in bias] == ["2", "16", "128"]
    assert all(float(lower[:-1]) <= float(upper[:-1]) for _, lower, _, upper in bias)


def test_reading(script, capsys):
    script("reading").main("--copies", "2")
    _, once, twice, ratios = rows_of(capsys.readouterr().out)
    assert int(twice[0]) == 2 * int(once[0]) > 0
    assert ratios[0] == "Ratio"


def test_many_rows(script, trainings, capsys, monkeypatch):
    def loras(command):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            app(list(map(str, command[3:])), standalone_mode=False)
        return output.getvalue()

    def start(command):
        loras(command)
        return SimpleNamespace(pid=0)

    system = SimpleNamespace(wait4=lambda *_: (0, 0, SimpleNamespace(ru_maxrss=1e6)))
    many_rows = script("many_rows", subprocess=SimpleNamespace(Popen=start, check_output=loras))
    monkeypatch.setattr(many_rows, "os", system)
    many_rows.main("--rows", "10", "20")
    assert [row[0] for row in rows_of(capsys.readouterr().out)] == ["Rows", "10", "20"]
    assert [settings.backbone for settings in trainings] == ["auto"] * 2


@pytest.mark.usefixtures("trainings")
def test_backbones(script, model_folder, capsys):
    worker = in_this_process(script("backbones_worker").main)
    script("backbones", ROUNDS=1, SINGLE_ROWS=1, subprocess=worker).main("snips", str(model_folder))
    _, (name, *figures) = rows_of(capsys.readouterr().out)
    assert name == model_folder.name
    assert all(re.fullmatch(r"[\d,]+", cell) for cell in figures)


def test_few_rows(script, trainings, capsys):
    def loras(command, check):
        app(list(map(str, command[1:])), standalone_mode=False)

    few_rows = script("few_rows", subprocess=SimpleNamespace(run=loras))
    few_rows.main("--rows", "20", "--smoothing", "loras")
    parser, recall, baseline = capsys.readouterr().out.splitlines()
    assert 0 < json.loads(parser.removeprefix("parser"))["intent_accuracy"] <= 1
    assert "'CHECK_STOCK'" in recall
    has_crf = importlib.util.find_spec("sklearn_crfsuite")
    assert baseline.startswith("baseline {" if has_crf else "Skipping the baseline")

    few_rows.main("--rows", "20", "--new-intent", "CHECK_STOCK")
    assert '"new_recall"' in capsys.readouterr().out
    assert trainings[0].smoothing == "loras"
    assert [bool(settings.init_from) for settings in trainings] == [False, False, True]


@pytest.mark.usefixtures("eager")
def test_parser_step(script, capsys):
    script("parser_step", ROUNDS=1).main("snips", "tiny")
    _, *rows = rows_of(capsys.readouterr().out)
    assert {"none", "uniform", "loras", "confusion"} <= {row[0] for row in rows}
    assert all(re.fullmatch(r"\d+ ms", row[1]) for row in rows)


@pytest.mark.usefixtures("eager")
@pytest.mark.slow
def test_parser(script, model_folder, capsys):
    contestants = script("contestants", ROUNDS={"train": 1, "parse": 1})
    sizes = {"TRAINING_BATCHES": 1, "PARSED_ROWS": 1, "SINGLE_ROWS": 1}
    benchmark = script("parser", **sizes, subprocess=in_this_process(contestants.main))
    benchmark.main(str(model_folder))
    output = capsys.readouterr().out
    rows = {name: cells for name, *cells in rows_of(output)[1:]}
    skipped = {"Hugging Face"} if "Skipping Hugging Face" in output else set()
    assert rows.keys() == benchmark.TASKS.keys() - skipped
    for name, (trained, parsed, *_) in rows.items():
        assert [bool(trained), bool(parsed)] == [
            t in benchmark.TASKS[name] for t in ("train", "parse")
        ]


@pytest.mark.usefixtures("trainings")
def test_release(script, monkeypatch, capsys):
    if run("git", "rev-parse", "HEAD", cwd=ROOT, check=False).returncode:
        pytest.skip("needs a git checkout")
    worker, trees = script("release_worker", PARSED_ROWS=2, SINGLE_ROWS=1, REPEATS=1), []

    def start(command, env=None, **options):
        """Runs git as it is, and the worker here, as if it had imported the tree on its path."""
        if command[0] == "git":
            return subprocess.run(command, **options)
        trees.append(Path(env["PYTHONPATH"]))
        package = trees[-1] / "loras_keras" / "__init__.py"
        assert package.exists()
        monkeypatch.setattr(worker.lk, "__file__", str(package))
        return in_this_process(worker.main).run(command)

    release = script("release", subprocess=SimpleNamespace(run=start))
    release.main("HEAD", "--backbones", "tiny", "--data", "snips", "--rounds", "2")
    header, *rows = rows_of(capsys.readouterr().out)
    assert [tree == ROOT.resolve() for tree in trees] == [False, True, True, False]
    assert header[2:4] == ["HEAD", "this tree"]
    assert [row[1] for row in rows] == list(release.RATES.values())
    assert all(re.fullmatch(r"[\d.]+ \([\d.]+ to [\d.]+\)", row[4]) for row in rows)
    with pytest.raises(SystemExit, match="could not read no-such-revision"):
        release.main("no-such-revision")


def test_values(script, tmp_path, monkeypatch, capsys):
    slots = {
        "date_to": {"text": "tomorrow", "value": {"year": 2022, "month": 3, "day": 16}},
        "number": {"text": "some", "value": 3},
    }
    (tmp_path / "nlupp_banking").mkdir()
    (tmp_path / "nlupp_banking/fold0.json").write_text(json.dumps([{"slots": slots}]))
    row = {"language": "en-US", "kind": "number", "now": "2027-03-16T09:00:00", "expected": 1}
    tuning, held_out = {"text": "one"}, {"text": "two"}
    rows = tuning, {"text": "ten"}, held_out, tuning | {"expected": 2, "convention": "another"}
    (tmp_path / "values").mkdir()
    (tmp_path / "values/en_de.jsonl").write_text("\n".join(json.dumps(row | own) for own in rows))
    monkeypatch.setenv("LORAS_DATA_DIR", str(tmp_path))
    script("values").main(["--half", "tuning"])
    header, ours = rows_of(capsys.readouterr().out)
    assert header[1:3] == ["English (2)", "NLU++ (2)"]
    assert ours[:3] == ["ours", "50.0 / 0.0 / 50.0", "50.0 / 50.0 / 0.0"]
    with pytest.raises(SystemExit):
        script("values").main(["--mistakes"])


@pytest.mark.slow
def test_lookups(script, model_folder, capsys):
    script("lookups").main(str(model_folder))
    assert [row[0] for row in rows_of(capsys.readouterr().out)[1:]] == ["none", "a tenth", "all"]


def test_label_check(script, capsys):
    first_two = [SimpleNamespace(index=index) for index in range(2)]
    script("label_check", find_suspects=lambda rows: first_two).main()
    assert rows_of(capsys.readouterr().out)[1][:3] == ["20", "2", "2"]


@pytest.mark.slow
def test_serving(script, span_folder, capsys):
    script("serving", ROUNDS=1, SINGLE_ROWS=2, STAGES=1).main(str(span_folder), "100")
    assert rows_of(capsys.readouterr().out)[-1][:4] == ["92", "10", "2", "0"]


@pytest.mark.slow
def test_runtime(script, span_folder, capsys):
    script("runtime", ROUNDS=1).main(str(span_folder), str(ROOT / "examples/reminders.test.csv"))
    assert rows_of(capsys.readouterr().out)[-3][5].startswith("0 of")


def test_decisions(script, capsys):
    script("decisions", SPLITS=3).main()
    coverage = [float(row[1]) for row in rows_of(capsys.readouterr().out) if "conformal" in row[0]]
    assert coverage
    assert all(80 < share < 100 for share in coverage)
