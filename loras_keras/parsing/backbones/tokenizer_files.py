"""From a checkpoint's tokenizer files to the `tokenizer.json` that `transformers` would run."""

import json
from collections.abc import Callable
from typing import Any

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.files import Files

Fields = dict[str, Any]


def describe_tokenizer(files: Files, default_class: str) -> Fields:
    settings, stored = files.json("tokenizer_config.json"), files.json("tokenizer.json")
    if "added_tokens_decoder" not in settings:  # newer checkpoints keep all in that one file
        settings |= files.json("special_tokens_map.json")
    name = settings.get("tokenizer_class") or default_class
    if (describe := _CLASSES.get(name.removesuffix("Fast"))) is None or settings.get("auto_map"):
        raise InputError(
            f"its tokenizer_class is {name}, which the parser lacks; use a checkpoint with the "
            "tokenizer of BERT, RoBERTa, XLM-R or BART"
        )
    description = describe(files, stored, settings)
    description["added_tokens"] = _added_tokens(files, stored, settings)
    return description


def _as_stored(files: Files, stored: Fields, settings: Fields) -> Fields:
    if not stored:
        raise files.lacks(
            f"it has no tokenizer.json; write one with transformers: {files.conversion}"
        )
    return stored


def _word_pieces(files: Files, stored: Fields, settings: Fields) -> Fields:
    """`transformers` takes only the vocabulary from the files, and all else from the settings."""
    if stored and "max_input_chars_per_word" not in stored["model"]:
        return stored  # a BERT with another family's tokenizer
    if stored:
        vocabulary = stored["model"]["vocab"]
    else:
        vocabulary = models.WordPiece.read_file(str(files.need("vocab.txt")))
    unknown = _token(settings, "unk_token", "[UNK]")
    tokenizer = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token=unknown))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    ends = _ends(tokenizer, settings, "[SEP]", "[CLS]")
    tokenizer.post_processor = processors.BertProcessing(*ends)
    return json.loads(tokenizer.to_str())


def _byte_pairs(files: Files, stored: Fields, settings: Fields) -> Fields:
    _check_ends(settings, cls_token="<s>", sep_token="</s>")
    if stored:
        return stored
    paths = (str(files.need(name)) for name in ("vocab.json", "merges.txt"))
    tokenizer = tokenizers.Tokenizer(models.BPE.from_file(*paths))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    last, first = _ends(tokenizer, settings, "</s>", "<s>")
    tokenizer.post_processor = processors.RobertaProcessing(last, first)
    return json.loads(tokenizer.to_str())


def _unigram(files: Files, stored: Fields, settings: Fields) -> Fields:
    if settings.get("add_prefix_space") is False:
        raise InputError("its tokenizer sets add_prefix_space to false, which the parser lacks")
    _check_ends(settings, bos_token="<s>", eos_token="</s>")
    return _as_stored(files, stored, settings)


def _check_ends(settings: Fields, **usual: str) -> None:
    """`transformers` puts these tokens around a text, whatever `tokenizer.json` says."""
    for key, token in usual.items():
        if (found := _token(settings, key, token)) != token:
            raise InputError(f"its tokenizer sets {key} to {found}, and the parser needs {token}")


def _token(settings: Fields, key: str, default: str) -> str:
    token = settings.get(key) or default
    return token["content"] if isinstance(token, dict) else token


def _ends(tokenizer: Any, settings: Fields, last: str, first: str) -> list[tuple[str, int]]:
    tokens = _token(settings, "sep_token", last), _token(settings, "cls_token", first)
    for token in tokens:
        if tokenizer.token_to_id(token) is None:
            raise InputError(f"its vocabulary lacks {token}; use the tokenizer of the same model")
    return [(token, tokenizer.token_to_id(token)) for token in tokens]


def _added_tokens(files: Files, stored: Fields, settings: Fields) -> list[Fields]:
    """Gathers the tokens that are matched before the text is split, from up to three files."""
    added = {token["id"]: token for token in stored.get("added_tokens", [])}
    if "added_tokens_decoder" in settings:
        added |= {int(index): token for index, token in settings["added_tokens_decoder"].items()}
    else:
        special = json.dumps([value for key, value in settings.items() if "_token" in key])
        for content, index in files.json("added_tokens.json").items():
            added.setdefault(index, {"content": content, "special": json.dumps(content) in special})
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return [flags | added[index] | {"id": index} for index in sorted(added)]


# The classes of `transformers`, without the suffix "Fast".
_CLASSES: dict[str, Callable[[Files, Fields, Fields], Fields]] = {
    "BertTokenizer": _word_pieces,
    "DistilBertTokenizer": _word_pieces,
    "ElectraTokenizer": _word_pieces,
    "RobertaTokenizer": _byte_pairs,
    "BartTokenizer": _byte_pairs,
    "XLMRobertaTokenizer": _unigram,
    "PreTrainedTokenizer": _as_stored,
    "TokenizersBackend": _as_stored,
}
