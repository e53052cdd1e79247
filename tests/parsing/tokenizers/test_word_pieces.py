import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.parsing.tokenizers.spelling import BERT_SPECIAL
from loras_keras.parsing.tokenizers.word_pieces import WordPieces

LETTERS = "abes1'東ß"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, "E", "é", "ab", "abes", "##be", "##ess"]
VOCABULARY += [f"##{letter}" for letter in "abs1"]
OURS = {lowercase: WordPieces(VOCABULARY, lowercase) for lowercase in (False, True)}
WORDS = st.text("abesAÉEéßz", min_size=1, max_size=7) | st.sampled_from(["11", "ab's", "東京", "?"])


@given(st.lists(st.lists(WORDS, min_size=1, max_size=4).map(" ".join), max_size=3), st.booleans())
def test_it_equals_the_tokenizers_library(texts, lowercase):
    ids = {token: i for i, token in enumerate(VOCABULARY)}
    library = tokenizers.BertWordPieceTokenizer(ids, lowercase=lowercase)
    found = [row.ids.tolist() for row in OURS[lowercase].rows(texts)]
    assert found == [library.encode(text).ids for text in texts]


def test_pieces_know_their_word_and_typed_text_is_never_special():
    row, typed, blank = OURS[True].rows([" ABÉSS  é \u200b", "[SEP]", " "])
    assert [VOCABULARY[i] for i in row.ids] == ["[CLS]", "abes", "##s", "e", "[UNK]", "[SEP]"]
    assert (row.starts.tolist(), row.ends.tolist()) == (
        [-1, 1, 1, 8, 10, -1],
        [-1, 6, 6, 9, 11, -1],
    )
    assert typed.ids.tolist().count(VOCABULARY.index("[SEP]")) == 1
    assert blank.error


def test_a_configuration_without_slot_edges_reads_our_own_words():
    assert OURS[True].config() == {"vocabulary": VOCABULARY, "lowercase": True}
    (row,) = OURS[True].rows(["a1 a's b're"])
    pieces = ["a", "1", "a", "'", "s", "b", "[UNK]"]
    assert [VOCABULARY[i] for i in row.ids[1:-1]] == pieces
    assert row.starts[1:-1].tolist() == [0, 1, 3, 4, 4, 7, 8]


def test_a_new_model_reads_a_word_that_touches_an_emoji():
    stored = WordPieces([*BERT_SPECIAL, "tom", "5", "##€"], lowercase=True, slot_edges="names")
    new = stored.adapted([], [], slot_edges=None, lowercase=True)
    texts = ["Tom🙂", "❤️Tom", "Tom🫨5€"]

    def tokens(tokenizer):
        return [[stored.vocabulary[i] for i in row.ids[1:-1]] for row in tokenizer.rows(texts)]

    assert tokens(stored) == [["[UNK]"]] * 3
    expected = [["tom", "[UNK]"], ["[UNK]", "tom"], ["tom", "[UNK]", "5", "##€"]]
    assert tokens(WordPieces(**new.config())) == expected
    assert [row.ends[1] for row in new.rows(texts)] == [3, 2, 3]
