import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data import checking
from loras_keras.parsing.data.holdout import hold_out, with_splits
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.reading import collect

UTTERANCE = 'say "hi" twice'
FORM = '( call SW.repeat ( string "h (i" ) ( string !type ) ( ( lambda x ) 2 ) )'
FILES = {
    "a.tsv": f"{UTTERANCE}\t{FORM.replace('!', '! ')}\n",
    "a.csv": 'Rows\n\nTree;Utterance\n"{}";"{}"\n'.format(
        *(t.replace('"', '""') for t in (FORM, UTTERANCE))
    ),
    "a.examples": r"""# one row
(example
  (utterance "say \"hi\" twice") (original "repeat")
  (targetFormula (call edu.stanford.nlp.sempre.overnight.SimpleWorld.repeat
    (string "h (i") (string !type) ((lambda x) 2)))
)""",
}


@pytest.mark.parametrize("name", FILES)
def test_each_spelling_gives_one_form_which_converts_and_reads_back(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    (row,) = read(tmp_path / name)
    assert (row.utterance, str(row.tree), row.tree.name, row.tree.slots) == (
        UTTERANCE,
        FORM,
        "",
        [],
    )
    (tmp_path / "b.jsonl").write_text(to_json(row))
    assert read(tmp_path / "b.jsonl") == [row]
    report = checking.check(collect(tmp_path / name))
    assert (report["rows"], report["intents"], report["rare_intents"]) == (1, {}, [])


@pytest.mark.parametrize("above", ["", "\n", "Rivers\t(draft)\nutterance\ttree\n"])
def test_the_named_format_reads_forms_that_call_nothing(tmp_path, above):
    (tmp_path / "a.tsv").write_text(above + "how many rivers\t(count (river all))\n")
    (row,) = read(tmp_path / "a.tsv", format="overnight")
    assert (row.utterance, str(row.tree)) == ("how many rivers", "( count ( river all ) )")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t( call f )\nb\t( call ( f )\n", ":2: unbalanced brackets"),
        ("a\t( call f ) )\n", ":1: '.' follows the form's closing bracket"),
        ("a\t( call " + "( " * 40 + "\n", "nested more than 32"),
        ("a\t( call f )\nb\t[IN:B ]\n", ":1 has a logical form, and .*:2 an intent"),
        ('\n(example (utterance "a"))', r":2: the example has no \(targetFormula"),
    ],
)
def test_mistakes(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.txt")


def test_the_hold_out_is_a_share_of_all_rows(tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"row {i}\t( call f {i} )\n" for i in range(50)))
    assert (
        sum(row.split == "valid" for row in hold_out(with_splits(read(tmp_path / "a.tsv")), 0.2, 0))
        == 10
    )
