"""Makes the tokenizer that a Hugging Face `tokenizer.json` describes, or says what we lack."""

import json
from collections.abc import Sequence
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.tokenizers import byte_pairs, unigram, word_pieces
from loras_keras.parsing.tokenizers.spelling import BERT_SPECIAL, GOES_ON, SPACE, UNIGRAM_SPECIAL
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

Part = dict[str, Any]


def tokenizer_from_hub(description: Part) -> Tokenizer:
    """Returns the tokenizer of a parsed `tokenizer.json`, whose padding and truncation it ignores.

    Raises:
        InputError: If the file is damaged, or has a setting that would give other ids.
    """
    builders = {"BPE": _byte_pairs, "WordPiece": _word_pieces, "Unigram": _unigram}
    try:
        model = description["model"]
        # Early files do not name the model's type.
        guess = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
        _require("model.type", kind := model.get("type", guess), *builders)
        _require_all("model", model, byte_fallback=(False, None), dropout=(None, 0))
        return builders[kind](description, model)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"tokenizer.json is damaged: {error!r}") from error


def _byte_pairs(description: Part, model: Part) -> Tokenizer:
    _require("normalizer", _types(_steps(description, "normalizer")), [])
    splitters = _steps(description, "pre_tokenizer")
    _require("pre_tokenizer", _types(splitters), ["ByteLevel"])
    _require_all("pre_tokenizer", splitters[0], use_regex=(True, None))
    _require_all(
        "model",
        model,
        continuing_subword_prefix=(None, ""),
        end_of_word_suffix=(None, ""),
        ignore_merges=(False, None),
    )
    vocabulary = _in_order(model["vocab"])
    _check_special(description, vocabulary, byte_pairs.SPECIAL)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    return byte_pairs.BytePairs(vocabulary, merges, slot_edges=None)


def _word_pieces(description: Part, model: Part) -> Tokenizer:
    normalisers = _steps(description, "normalizer")
    _require("normalizer", _types(normalisers), ["BertNormalizer"])
    _require_all("normalizer", normaliser := normalisers[0], clean_text=(True,))
    _require("pre_tokenizer", _types(_steps(description, "pre_tokenizer")), ["BertPreTokenizer"])
    _require_all("model", model, unk_token=("[UNK]",), continuing_subword_prefix=(GOES_ON,))
    vocabulary = _in_order(model["vocab"])
    _check_special(description, vocabulary, BERT_SPECIAL)
    return word_pieces.WordPieces(
        vocabulary,
        normaliser["lowercase"],
        normaliser.get("strip_accents"),
        normaliser["handle_chinese_chars"],
        model["max_input_chars_per_word"],
        slot_edges=None,
    )


def _unigram(description: Part, model: Part) -> Tokenizer:
    normalisers, charsmap, squeezed = _steps(description, "normalizer"), None, False
    if _types(normalisers[:1]) == ["Precompiled"]:
        charsmap = normalisers.pop(0)["precompiled_charsmap"]
    for step in normalisers:
        _require("normalizer", step["type"], "Strip", "Replace")
        if step["type"] == "Replace":
            runs = ({"Regex": " {2,}"},)
            _require_all("normalizer", step, pattern=runs, content=(" ", SPACE))
            squeezed = True
    splitters = _steps(description, "pre_tokenizer")
    # Unless a step squeezes a run of spaces, each of them is a token.
    known = [["WhitespaceSplit", "Metaspace"], *([["Metaspace"]] if squeezed else [])]
    _require("pre_tokenizer", _types(splitters), *known)
    _require_all(
        "pre_tokenizer",
        splitters[-1],
        replacement=(SPACE,),
        add_prefix_space=(True, None),
        prepend_scheme=("always", None),
        split=(True, None),
    )
    vocabulary = [token for token, _ in model["vocab"]]
    _require("count of repeated tokens", len(vocabulary) - len(set(vocabulary)), 0)
    _check_special(description, vocabulary, UNIGRAM_SPECIAL)
    unknown = model["unk_id"]
    _require("unknown token", None if unknown is None else vocabulary[unknown], "<unk>")
    scores = [score for _, score in model["vocab"]]
    return unigram.Unigram(vocabulary, scores, charsmap, slot_edges=None)


def _in_order(ids: dict[str, int]) -> list[str]:
    _require("count of unused ids", len(set(range(len(ids))) - set(ids.values())), 0)
    return sorted(ids, key=ids.__getitem__)


def _check_special(description: Part, vocabulary: list[str], special: Sequence[str]) -> None:
    """Requires the special tokens, of which the first three start, pad and end a row."""
    for token in description.get("added_tokens") or []:
        name = token["content"]
        if not token["special"]:
            raise InputError(
                f"tokenizer.json has the added token {name!r}, and we lack added tokens"
            )
        _require("special token", name, *special)
    for name in special[:3]:
        if name not in vocabulary:
            raise InputError(f"tokenizer.json has other special tokens than ours: it lacks {name}")

    steps = [step for step in _steps(description, "post_processor") if step["type"] != "ByteLevel"]
    known = ["TemplateProcessing"], ["BertProcessing"], ["RobertaProcessing"]
    _require("post_processor", _types(steps), *known)
    if "single" in (step := steps[0]):
        row: list[int | str] = []
        for part in step["single"]:
            ((kind, item),) = part.items()
            _require_all("post_processor", item, type_id=(0,))
            row += ["text"] if kind == "Sequence" else step["special_tokens"][item["id"]]["ids"]
    else:
        row = [step["cls"][1], "text", step["sep"][1]]
    start, _, end = map(vocabulary.index, special[:3])
    _require("post_processor row", row, [start, "text", end])


def _steps(description: Part, name: str) -> list[Part]:
    """Lists the steps of a stage, which may be missing, one step, or a sequence of them."""
    if not (stage := description.get(name)):
        return []
    if stage["type"] != "Sequence":
        return [stage]
    steps = next(value for value in stage.values() if isinstance(value, list))
    return [inner for step in steps for inner in _steps({name: step}, name)]


def _types(steps: Sequence[Part]) -> list[str]:
    return [step["type"] for step in steps]


def _require_all(name: str, part: Part, **known: Sequence[Any]) -> None:
    for key, values in known.items():
        _require(f"{name}.{key}", part.get(key), *values)


def _require(name: str, value: Any, *known: Any) -> None:
    if value not in known:
        found, *ours = (json.dumps(x, ensure_ascii=False) for x in (value, *known))
        raise InputError(
            f"tokenizer.json has the {name} {found}, which we lack; we have {' or '.join(ours)}"
        )
