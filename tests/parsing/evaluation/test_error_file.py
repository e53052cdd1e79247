import csv

import openpyxl
import pytest

import loras_keras as lk
from loras_keras.parsing.evaluation.error_file import check_destination, write_errors
from tests.parsing.evaluation.judged import judged

GUARDED = {
    "=1+1": "'=1+1",
    "+44 20": "'+44 20",
    "-x": "'-x",
    "@home": "'@home",
    'a; "=b"': 'a;\' "=b"',
    "007": "'007",
    "1/2": "'1/2",
    "5 pm": "'5 pm",
    "TRUE": "'TRUE",
    "#N/A": "#N/A",
    "2 naïve, 東京\nrows": "2 naïve, 東京\nrows",
}
ROWS = [judged(text, "[IN:A ]", "[IN:B ]", 1 / i) for i, text in enumerate(GUARDED, 1)][::-1]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.TSV", "\t")])
def test_text_files_guard_what_a_spreadsheet_would_change(tmp_path, name, separator):
    write_errors([*ROWS, judged("right", "[IN:A ]", "[IN:A ]")], path := tmp_path / name)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfconfidence")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=separator))
    assert [row["utterance"] for row in rows] == list(GUARDED.values())
    assert list(rows[1].values())[:5] == [
        "0.5",
        "'+44 20",
        "intent A taken for B",
        "[IN:A ]",
        "[IN:B ]",
    ]


def test_a_workbook_keeps_text_as_it_is(tmp_path):
    write_errors([*ROWS, judged("a\x07b", "[IN:A ]", None, 0)], path := tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(path).active["B"][1:]
    assert [(c.value, c.data_type) for c in cells] == [(t, "s") for t in [*GUARDED, "a\ufffdb"]]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx"])
def test_only_an_earlier_list_of_wrong_rows_is_replaced(tmp_path, name):
    write_errors(ROWS, path := tmp_path / name)
    assert check_destination(path) == path
    for save in openpyxl.Workbook().save, lambda path: path.write_text("utterance,intent"):
        save(path)
        with pytest.raises(ValueError, match="exists and is not a list of wrong rows"):
            check_destination(path)


def test_evaluate_writes_every_wrong_row(parser, tmp_path):
    scores = lk.evaluate(parser, errors=tmp_path / "wrong.xlsx")
    _, *rows = openpyxl.load_workbook(tmp_path / "wrong.xlsx").active.values
    order = [(mistake.startswith("fell back"), -chance) for chance, _, mistake, *_ in rows]
    assert len(order) == round(scores["rows"] * (1 - scores["answered_rightly"]))
    assert order == sorted(order)
    for name, message in {"a.json": "name an .xlsx", "no/a.csv": "does not exist"}.items():
        with pytest.raises(ValueError, match=message):
            lk.evaluate(parser, errors=tmp_path / name)
