"""Boils a trained model down to what the tables and figures need."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import entr, softmax

import loras_keras as lk
from loras_keras.data import Example
from loras_keras.parsing import storage
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.evaluation.evaluate import overall
from loras_keras.parsing.evaluation.judging import Judged, Outcomes, judge
from loras_keras.parsing.evaluation.scores import matches
from loras_keras.parsing.networks.pointer_generator import Network
from loras_keras.parsing.networks.tagger import Tagger, tags_of
from loras_keras.parsing.networks.vocabulary_generator import Generator
from pipelines.common import intervals
from pipelines.common.params import Values
from pipelines.loras_paper import temperature

_LOWEST, _HIGHEST = 10, 5  # the entropies that Figure 2 shows


def score(parser: lk.Parser, rows: Sequence[Example], tests: dict[str, list[Example]]) -> Values:
    rows = in_form(rows, parser._card.settings.form)
    validation = [row for row in rows if row.split == "valid"]
    by_domain = {domain: judge(parser, own) for domain, own in tests.items()}
    judged = [row for own in by_domain.values() for row in own]
    outcomes = {
        "step_ece": [row.steps for row in judged],
        "tree_ece_raw": [_whole(row, np.exp(row.parse.log_probability)) for row in judged],
        "tree_ece_calibrated": [_whole(row, row.parse.confidence) for row in judged],
    }
    scale = None
    if isinstance(parser._predictor.network, Network):
        scale = temperature.fit(parser, validation)
        pairs = list(zip(judged, temperature.chances(parser, judged, scale), strict=True))
        outcomes["step_ece_scaled"] = [
            Outcomes(own[: len(row.steps.correct)].tolist(), row.steps.correct)
            for row, own in pairs
        ]
        outcomes["tree_ece_scaled"] = [
            _whole(row, own.prod() * (own.size > 0)) for row, own in pairs
        ]
    accuracies = {"frame_accuracy": [row.correct for row in judged]}
    if not isinstance(parser._predictor.network, Generator):
        accuracies["semantic_accuracy"] = [matches(r.example, r.tree, words=False) for r in judged]
    assert parser._folder is not None
    test = intervals.resample(accuracies, outcomes)
    resampled = test.pop("resampled")
    return _rounded(
        {
            **of_training(parser._folder),
            "temperature": scale,
            "validation": _of_part(judge(parser, validation)),
            "domains": {name: _of_part(own) for name, own in by_domain.items()},
            "test": test,
            "step_bins": intervals.bin_sums(outcomes["step_ece"]).sum(1).tolist(),
            "resampled": resampled,
            "noise": _noise(parser, [row for row in rows if row.split == "train"]),
        }
    )


def of_training(folder: Path) -> Values:
    card = storage.read_card(folder)
    return {
        "precision": card.settings.precision,
        "minutes": round(card.history[-1]["seconds"] / 60, 1),
        "curve": [round(epoch["val_frame_accuracy"], 4) for epoch in card.history],
    }


def _of_part(judged: Sequence[Judged]) -> Values:
    drawn = intervals.resample(
        {"frame_accuracy": [row.correct for row in judged]},
        {"step_ece": [row.steps for row in judged]},
    )
    return {"rows": len(judged), **overall(judged), "resampled": drawn["resampled"]}


def _whole(row: Judged, chance: float) -> Outcomes:
    return Outcomes([float(chance)], [row.correct])


def _noise(parser: lk.Parser, rows: Sequence[Example]) -> Values | None:
    """The noise among the training targets with the lowest and the highest entropy."""
    assert parser._folder is not None
    if parser._card.settings.smoothing != "loras":
        return None
    network, tokenizer = parser._predictor.network, parser._predictor.tokenizer
    tokens, labels = network.noise_classes()
    names = [*(token.replace("Ġ", "") for token in tokenizer.vocabulary[:tokens]), *labels]
    targets: set[int] = set()
    for row, own in zip(rows, tokenizer.rows([row.utterance for row in rows]), strict=True):
        classes = np.r_[
            tokens : len(names), range(tokens) if isinstance(network, Generator) else own.ids
        ]
        if isinstance(network, Tagger):
            actions = tags_of(row.tree, own, network.grammar).tolist()
        else:
            actions = network.grammar.actions(row.tree, own, tokenizer)
        targets.update(classes[[action for action in actions if action >= 0]].tolist())
    table = np.array(storage.read_label_embeddings(parser._folder), np.float64)
    used = np.array(sorted(targets))
    entropies = np.array([entr(softmax(table @ table[target])).sum() for target in used])
    order = np.argsort(entropies, kind="stable")
    shown = used[
        list(dict.fromkeys([*order[:_LOWEST], *order[-(_HIGHEST if tokens else _LOWEST) :]]))
    ]
    noise = softmax(table[shown] @ table.T, axis=1)
    kinds = np.array(["word" if i < tokens else "label" if tokens else names[i][0] for i in used])
    return {
        "names": [names[i] for i in shown],
        "millionths": np.rint(1e6 * noise[:, shown]).astype(int).tolist(),
        "classes": len(names),
        "entropy": {kind: entropies[kinds == kind].mean() for kind in sorted(set(kinds.tolist()))},
    }


def _rounded(scores: Values) -> Any:
    return json.loads(json.dumps(scores), parse_float=lambda text: round(float(text), 6))
