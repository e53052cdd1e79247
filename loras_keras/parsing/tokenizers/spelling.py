"""How both engines divide text: into words, graphemes, tokens, n-grams and listed values.

The patterns are RE2's.
"""

BERT_SPECIAL = ("[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]")
GOES_ON = "##"
UNIGRAM_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
SPACE = "▁"

BLANK = r"[\p{Z}\p{Cc}]"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30fc}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"(?:[^\P{{L}}{_UNSPACED}]\p{{M}}*)+"
_OTHER = r"\p{N}+|[^ ]\p{M}*"
# BART's words, except that each punctuation mark and each unspaced character stands alone.
WORD = rf"'(?:s|t|re|ve|m|ll|d)\b| *(?:{_LETTERS}|{_OTHER})"
NAME = rf"\x01\x02+| *(?:{_LETTERS}(?:\p{{P}}{_LETTERS})*|{_OTHER})"
WHITE_SPACE = r"[\p{Z}\t-\r\x85]"
PRIVATE = r"\p{Co}"

# These are pairs of a pattern and its replacement, which has as many code points.
FINAL_SIGMA = r"(\pL\pM*)σ($|[^\pL\pM])", r"\1ς\2"
# `NAME` cannot look ahead, so contractions hide from it as control characters.
CONTRACTIONS = (
    (r"(?i)([^ ])['’][stmd]\b", "\\1\x01\x02"),
    (r"(?i)([^ ])['’](re|ve|ll)\b", "\\1\x01\x02\x02"),
)

CASED = 0x20000  # no later character has a case or an accent

LONGEST_GRAPHEME = 5  # the bytes of the longest grapheme that is replaced as a whole
EXTENDS = (
    r"[\pM\x{200c}\x{200d}\x{e33}\x{eb3}\x{ff9e}\x{ff9f}\x{1f3fb}-\x{1f3ff}\x{e0020}-\x{e007f}]"
)
# These marks of Myanmar and Tai Tham begin a grapheme of their own.
APART = (
    r"[\x{102b}\x{102c}\x{1038}\x{1062}-\x{106d}\x{1083}\x{1087}-\x{108c}\x{108f}\x{109a}-\x{109c}"
    r"\x{1a61}\x{1a63}\x{1a64}\x{aa7b}\x{aa7d}]"
)
CONTROL = r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]"


GRAM_SIZES = (2, 3, 4)  # in characters
GRAM_BUCKETS = 2**31 - 1  # which is also the hash of an unused place

MOST_VALUE_TOKENS = 16  # of a value in a lookup table
# A lookup ignores these. Python's `re` reads this pattern too.
VALUE_SPACES = "[\t\n\f\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+"
