"""Small tokenizers that the `tokenizers` library trains, and checks that several tests share."""

import base64
import json
import random
import unicodedata
from functools import cache
from itertools import pairwise

import numpy as np
import tokenizers
from tokenizers import implementations, normalizers, pre_tokenizers, processors

import loras_keras as lk
from tests.parsing.serving.awkward import awkward_strings

KINDS = ["byte_pairs", "word_pieces", "unigram"]
SENTENCES = ["서울에 가자", "부산에 대구에 광주에", "今日の 天気", "play mp3 at 5pm", "Zürich café"]
CORPUS = [row.utterance for row in lk.data.read("demo", "train")[:200]] + SENTENCES * 20
HARD = [
    *SENTENCES,
    *(
        "がぎ パン 東京タワー",
        "ｶﾞｷ ﬁx ½ ㍿",
        "a\u200bb \u200b c\u00ad",
        "\u0301a ﬁ\u0301 e\u0301\u0323",
    ),
    *("a" * 100, "a" * 101, "a≠b|c`d´e", "ΟΔΟΣ İ ẞ", "\ue000a\U000f0000", "a▁b ▁ ▁▁c", "😀😀a😀"),
]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
_RULES = {"ﬁ": "fi", "e\u0301": "é", "\x01": "", "\u200b": " ", "´": " \u0301", "▁": " ", "ｶ": "カ"}


def strings(count, utterances=None):
    generator = random.Random(0)
    noise = ["".join(generator.choices("".join(HARD[:9]), k=12)) for _ in range(count // 4)]
    return [*HARD, *noise, *awkward_strings(count, utterances)]


def charsmap(rules):
    """Writes a Darts-clone trie that gives each node a block of 256 units."""
    keys = {key.encode(): text.encode() + b"\0" for key, text in rules.items()}
    prefixes = sorted({key[:size] for key in keys for size in range(len(key) + 1)})
    base = {prefix: 256 * (i + 1) for i, prefix in enumerate(prefixes)}
    units, texts = np.zeros(256 * (len(base) + 1), "<u4"), b""
    units[0] = base[b""] << 10
    for prefix in prefixes[1:]:
        node = base[prefix[:-1]] ^ prefix[-1]
        units[node] = (node ^ base[prefix]) << 10 | (prefix in keys) << 8 | prefix[-1]
        if prefix in keys:
            units[base[prefix]] = 2**31 | len(texts)
            texts += keys[prefix]
    return base64.b64encode(units.nbytes.to_bytes(4, "little") + units.tobytes() + texts).decode()


def description(kind):
    return json.loads(_trained(kind))


@cache
def _trained(kind):
    """Only the BPE trainer is repeatable, so it gives the other two kinds their pieces."""
    learner = implementations.SentencePieceBPETokenizer()
    learner.train_from_iterator(CORPUS, 700, special_tokens=[], show_progress=False)
    pieces = sorted({*learner.get_vocab(), *"かきはハンがパカu|="})
    if kind == "word_pieces":
        spelled = [p[1:] if p[0] == "▁" else f"##{p}" for p in pieces if p != "▁"]
        tokens = sorted({"[PAD]", "[UNK]", "[CLS]", "[SEP]", *spelled, *"".join(pieces)})
        ids = {token: i for i, token in enumerate(tokens)}
        return implementations.BertWordPieceTokenizer(ids, lowercase=False).to_str()
    if kind == "byte_pairs":
        library = implementations.ByteLevelBPETokenizer(add_prefix_space=True)
        library.train_from_iterator(CORPUS, 900, special_tokens=SPECIAL, show_progress=False)
    else:
        generator = random.Random(0)  # whole numbers make many ties
        scored = [(token, -float(generator.randint(3, 5))) for token in [*SPECIAL, *pieces]]
        library = tokenizers.Tokenizer(tokenizers.models.Unigram(scored, 3))
        library.normalizer = normalizers.Precompiled(base64.b64decode(charsmap(_RULES)))
        library.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
    library.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return library.to_str()


def disagreements(tokenizer, described, texts):
    """Lists the texts whose ids differ, apart from those that the library gives a special token."""
    library = tokenizers.Tokenizer.from_str(json.dumps(described))
    library.no_padding()
    library.no_truncation()
    special = {tokenizer.start_id, tokenizer.pad_id, tokenizer.end_id}
    rows = [(text, row) for text, row in zip(texts, tokenizer.rows(texts), strict=True)]
    rows = [(text, row.ids.tolist()) for text, row in rows if not row.error]
    assert len(rows) > 0.9 * len(texts)
    assert not any(special & set(ids[1:-1]) for _, ids in rows)
    expected = [library.encode(text).ids for text, _ in rows]
    return [
        text
        for (text, ids), theirs in zip(rows, expected, strict=True)
        if ids != theirs and not special & set(theirs[1:-1])
    ]


def spans_of(row):
    return list(dict.fromkeys(zip(row.starts[1:-1].tolist(), row.ends[1:-1].tolist(), strict=True)))


def units_of(tokenizer, text):
    return [text[start:end] for start, end in spans_of(*tokenizer.rows([text]))]


def check_units(tokenizer, texts):
    def visible(text):
        return [c for c in text if not c.isspace() and unicodedata.category(c) != "Cc"]

    for text, row in zip(texts, tokenizer.rows(texts), strict=True):
        if not row.error:
            spans = spans_of(row)
            assert all(a < b and visible(text[a]) and visible(text[b - 1]) for a, b in spans), text
            assert all(left[1] <= right[0] for left, right in pairwise(spans)), text
            assert (np.diff(row.starts[1:-1]) >= 0).all(), text
            assert visible("".join(text[a:b] for a, b in spans)) == visible(text), text
