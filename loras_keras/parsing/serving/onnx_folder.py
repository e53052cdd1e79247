"""Writes a parser as a folder for the light runtime, in 8 bits where that costs almost nothing."""

import logging
import random
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx
import safetensors

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.engines import ONNX, require_graph
from loras_keras.parsing.engines.conversion import first_difference
from loras_keras.parsing.engines.onnx_engine import GRAM_HASHES, onnx_runtime, open_session
from loras_keras.parsing.engines.quantization import quantize
from loras_keras.parsing.parse import Parse
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import rows_folder, sample_of
from loras_keras.utils import atomic

logger = logging.getLogger(__name__)

_PROBES, _LEAST_ROWS = 400, 10
_SURE = 0.6  # a less sure answer may have a rival that is about as likely to be right


class Cost(NamedTuple):
    """What 8 bits change, as fractions."""

    sure_answers: float  # of all texts, those whose sure tree changed
    confidence: float  # the mean size of its change
    drift: float  # the size of its mean change

    @classmethod
    def of(cls, before: Sequence[Parse], after: Sequence[Parse]) -> "Cost":
        pairs = list(zip(before, after, strict=True))
        changes = [new.confidence - old.confidence for old, new in pairs]
        broken = (old.confidence > _SURE and old.tree != new.tree for old, new in pairs)
        mean = statistics.fmean
        return cls(mean(broken), mean(map(abs, changes)), abs(mean(changes)))

    @property
    def is_slight(self) -> bool:
        return self.sure_answers <= 0.005 and self.confidence <= 0.02 and self.drift <= 0.005


def write_onnx_folder(parser: Parser, out: Path, bits: int | None) -> Path:
    if bits not in (None, 8, 32):
        raise InputError(f"bits must be 8 or 32, got {bits!r}")
    require_graph(parser.own_folder(), parser.card)
    _check_destination(out)
    original, texts = parser.on_tensorflow(), sample_of(parser.saved_rows.held_out)
    try:
        with atomic.replacing(out) as draft:
            converted = _written(parser, draft, 32)
            if (text := first_difference(original.engine, converted.engine, texts)) is not None:
                raise InputError(f"nothing was exported, since the export differs on {text!r}")
            logger.info(
                f"In 32 bits the export gave the Keras network's answers on {len(texts)} rows"
            )
            if bits != 32:
                _try_8_bits(parser, converted, draft, forced=bits == 8)
            if storage.names_in(out):
                _keep_threshold(storage.read_card(out), draft)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot write {out} ({error}); name another folder") from error
    return out


def _check_destination(out: Path) -> None:
    names = storage.names_in(out)
    is_export = names == storage.FILES and storage.read_card(out).exported_from
    if (names and not is_export) or out.resolve() == Path.cwd():
        raise InputError(f"{out} holds other files than an ONNX export; name a new folder")
    atomic.check_writable(out)


def _keep_threshold(earlier: Card, draft: Path) -> None:
    """A threshold that was chosen on the export that is being replaced holds for an equal one."""
    card = storage.read_card(draft)
    if earlier.threshold in (None, card.threshold):
        return
    if card.threshold is None and (earlier.exported_from, earlier.bits) == (
        card.exported_from,
        card.bits,
    ):
        storage.write_threshold(
            draft, card, earlier.model_dump(include={"threshold", "threshold_on"})
        )
    else:
        now = "none" if card.threshold is None else f"{card.threshold:.3f}"
        logger.warning(
            f"The earlier export had the threshold {earlier.threshold:.3f}, and this one has {now}."
        )


def _try_8_bits(parser: Parser, converted: Parser, draft: Path, forced: bool) -> None:
    if not (texts := _probes([row.utterance for row in parser.saved_rows.held_out])):
        chosen = "Wrote 8 bits unchecked" if forced else "Kept 32 bits"
        rows = rows_folder(parser.own_folder())
        logger.warning(f"{chosen}: checking 8 bits needs {_LEAST_ROWS} or more rows in {rows}.")
        if forced:
            _written(parser, draft, 8)
        return
    cost = Cost.of(converted.parse(texts), _written(parser, draft, 8).parse(texts))
    found = (
        f"On {len(texts)} texts, 8 bits changed a sure answer in {cost.sure_answers:.1%}, a "
        f"confidence by {100 * cost.confidence:.1f} points on average, and the mean confidence by "
        f"{100 * cost.drift:.1f}."
    )
    if cost.is_slight:
        logger.info(f"Chose 8 bits. {found}")
    elif forced:
        logger.warning(f"Wrote 8 bits, which the check would not have chosen. {found}")
    else:
        logger.info(f"Kept 32 bits. {found}")
        _written(parser, draft, 32)


def _probes(utterances: Sequence[str]) -> list[str]:
    """A model is too sure of the rows that it trained on, so most texts join halves of two rows."""
    if len(utterances) < _LEAST_ROWS:
        return []
    generator = random.Random(0)

    def middle(text: str) -> int:
        return text.find(" ", len(text) // 2) + 1 or len(text) // 2

    texts = generator.sample(utterances, min(len(utterances), _PROBES // 4))
    while len(texts) < _PROBES:
        first, second = generator.sample(utterances, 2)
        texts.append(first[: middle(first)] + second[middle(second) :])
    return texts


def _written(parser: Parser, folder: Path, bits: int) -> Parser:
    """Writes a graph that holds its own weights, beside those that Python needs, and opens it."""
    source = parser.own_folder()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    runtime, graph = onnx_runtime(), folder / storage.GRAPH
    options = runtime.SessionOptions()
    # This level folds constants, and does nothing that depends on the processor.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(graph)
    open_session(source, options, disabled_optimizers=["MatMulAddFusion"])
    if bits == 8:
        quantize(model := onnx.load(graph))
        onnx.save(model, graph)
    shutil.copyfile(source / storage.TOKENIZER, folder / storage.TOKENIZER)
    with safetensors.safe_open(source / storage.WEIGHTS, "numpy") as stored:
        names = stored.keys()
        kept = (name for name in names if name.startswith("scope/") or name == GRAM_HASHES)
        storage.write_weights(folder, {name: stored.get_tensor(name) for name in kept})
    changes = {"exported_from": parser.card.checksums, "bits": bits}
    storage.write_card(folder, parser.card.model_copy(update=changes))
    return Parser.load(folder, engine=ONNX)
