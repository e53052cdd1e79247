import json
import subprocess
import sys
from pathlib import Path

import pytest

TABLE = """Frage,intent,split,notes
to [york](city),go,train,
To  [York](city),go,train,
to [york](town),go,,
hello,greet,train,
hello!,Greet,train,
Hello,greet,test,
"""
MAIN = """
import sys, _loras_launcher
try:
    _loras_launcher.main()
finally:
    assert not {"keras", "tensorflow", "openpyxl"} & set(sys.modules)
"""


@pytest.fixture
def loras(tmp_path):
    def run(arguments, table=TABLE):
        (tmp_path / "a.csv").write_text(table, "utf-8")
        start = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[3])!r})"
        command = [sys.executable, "-c", start + MAIN, *arguments.split()]
        command += ["a.csv", "--column", "utterance=Frage"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path)

    return run


def test_check_finds_each_kind_with_its_place(loras):
    result = loras("check --json")
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout) == {
        "rows": 6,
        "splits": {"train": 4, "none": 1, "test": 1},
        "intents": {"go": 3, "greet": 2, "Greet": 1},
        "slots": {"city": 2, "town": 1},
        "lexicon": {"synonyms": 0, "listed values": 0, "patterns": 0},
        "duplicates": [{"utterance": "to york", "origins": ["a.csv:2", "a.csv:3"]}],
        "conflicts": [
            {
                "utterance": "to york",
                "trees": [
                    {"tree": "[IN:go [SL:city york ] ]", "origin": "a.csv:2"},
                    {"tree": "[IN:go [SL:town york ] ]", "origin": "a.csv:4"},
                ],
            }
        ],
        "similar_labels": [
            [
                {"label": "IN:greet", "count": 2, "origin": "a.csv:5"},
                {"label": "IN:Greet", "count": 1, "origin": "a.csv:6"},
            ]
        ],
        "rare_intents": [
            {"intent": "Greet", "utterances": 1, "origin": "a.csv:6"},
            {"intent": "go", "utterances": 1, "origin": "a.csv:2"},
            {"intent": "greet", "utterances": 1, "origin": "a.csv:5"},
        ],
        "shared_between_splits": [
            {"utterance": "hello", "splits": {"train": "a.csv:5", "test": "a.csv:7"}}
        ],
        "skipped": [],
        "too_long": [],
        "cut_words": [],
        "cuts_are_meant": False,
        "probably_shifted": [],
        "unmarked_entities": [],
        "not_in_domain": [],
        "not_used": [{"what": "the column 'notes'", "origin": "a.csv:1"}],
        "not_read": [],
        "kept_as_text": [],
    }


def test_the_text_of_check_is_short_and_safe_for_a_terminal(loras):
    rows = "".join(f"row {n % 50} \x1bc,go,,\n" for n in range(500))
    result = loras("check --skip-invalid", TABLE + "oops,,,\n" + rows)
    assert result.returncode == 0
    for line in (
        "Rows: 506",
        "Skipped rows: 1\n  a.csv:8: the intent is blank",
        '"hello": train (a.csv:5), test (a.csv:7)',
        "IN:greet (2, a.csv:5), IN:Greet (1, a.csv:6)",
        "Utterances with duplicate rows: 51",
        '"row 0 \\x1bc": a.csv:9, a.csv:59, a.csv:109, a.csv:159, and 6 more',
        "and 41 more",
    ):
        assert line in result.stdout


@pytest.mark.parametrize(("cutting", "start", "status"), [(2, "", 1), (3, "", 0), (3, "😀 ", 1)])
def test_strict_passes_slots_inside_words_if_training_will_cut_there(loras, cutting, start, status):
    rows = [f"{start}{n} [Kölner](city){'dom' * (n < cutting)},go\n" for n in range(9)]
    assert loras("check --strict", "Frage,intent\n" + "".join(rows)).returncode == status


def test_clean_data_has_nothing_to_report(loras):
    result = loras("check", "Frage,intent\n" + "".join(f"row {n},go\n" for n in range(5)))
    assert result.stdout.endswith("\nNothing to report.\n")


def test_problems_get_a_line_each_unless_skipped(loras):
    table = TABLE + "to [york(city),go,,\nhi,,,\n"
    result = loras("check", table)
    assert (result.returncode, result.stdout) == (2, "")
    starts = [line[:17] for line in result.stderr.splitlines()]
    assert starts == ["error: a.csv:8: u", "error: a.csv:9: t", "error: 2 problems"]
    result = loras("convert --skip-invalid --format csv --encoding ascii", table)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 6)
    assert "Skipped 2 of 8 rows" in result.stderr


@pytest.mark.parametrize(("extra", "status"), [("row 1,go,a note", 0), ("row 1,Go,", 1)])
def test_strict_fails_only_on_what_does_harm(loras, extra, status):
    rows = "".join(f"row {n},go,\n" for n in range(5))
    result = loras("check --strict --json", f"Frage,intent,notes\n{rows}{extra}")
    assert (result.returncode, json.loads(result.stdout)["rows"]) == (status, 6)
    assert ("conflicts, similar_labels, rare_intents" in result.stderr) == bool(status)


def test_strict_allows_unrelated_messages_among_the_test_rows_alone(loras):
    rows = "".join(f"row {n},go,train\n" for n in range(5)) + "a poem,out_of_scope,test\n"
    assert loras("check --strict", f"Frage,intent,split\n{rows}").returncode == 0
