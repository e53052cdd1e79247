"""A parser in the manner of Snips NLU: logistic regression, then a CRF for each intent."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn_crfsuite import CRF

from loras_keras.data import Example, Tree
from loras_keras.parsing.data.trees.tree import Words
from loras_keras.parsing.evaluation.scores import tree_scores

_GRID = {"inverse_penalty": (1, 10, 100), "l1": (0, 0.01, 0.1), "l2": (0.001, 0.01, 0.1)}


class Baseline:
    def __init__(self, rows: Sequence[Example], inverse_penalty: float, l1: float, l2: float):
        words = TfidfVectorizer(sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        self.intents = make_pipeline(
            make_union(words, letters), LogisticRegression(C=inverse_penalty, max_iter=1000)
        ).fit([row.utterance for row in rows], [row.tree.label for row in rows])
        by_intent = defaultdict(list)
        for row in rows:
            by_intent[row.tree.label].append(row)
        self.taggers = {
            intent: CRF(c1=l1, c2=l2, max_iterations=100, all_possible_transitions=True).fit(
                [_features(row.utterance) for row in examples], list(map(_tags, examples))
            )
            for intent, examples in by_intent.items()
        }

    @classmethod
    def tuned(cls, rows: Sequence[Example], validation: Sequence[Example]) -> "Baseline":
        candidates = (cls(rows, *values) for values in itertools.product(*_GRID.values()))
        return max(candidates, key=lambda model: model.scores(validation)["frame_accuracy"])

    def scores(self, rows: Sequence[Example]) -> dict[str, float]:
        texts = [row.utterance for row in rows]
        return tree_scores(rows, list(map(self._tree, texts, self.intents.predict(texts))))

    def _tree(self, text: str, intent: str) -> Tree:
        slots: list[tuple[str, list[str]]] = []
        previous = "O"
        tags = self.taggers[intent].predict_single(_features(text))
        for word, tag in zip(text.split(), tags, strict=True):
            if tag[0] == "I" and tag[2:] == previous[2:]:
                slots[-1][1].append(word)
            elif tag != "O":
                slots.append((tag[2:], [word]))
            previous = tag
        return Tree(intent, tuple(Tree(label, (Words(" ".join(words)),)) for label, words in slots))


def _features(text: str) -> list[dict[str, str]]:
    words = ["<s>"] * 2 + text.lower().split() + ["</s>"] * 2
    return [
        {
            **{f"word {step}": words[i + step] for step in range(-2, 3)},
            **{f"pair {step}": " ".join(words[i + step : i + step + 2]) for step in range(-2, 2)},
            **{f"digits {step}": str(words[i + step].isdigit()) for step in range(-1, 2)},
            **{f"prefix {size}": words[i][:size] for size in (2, 3)},
            **{f"suffix {size}": words[i][-size:] for size in (2, 3)},
        }
        for i in range(2, len(words) - 2)
    ]


def _tags(row: Example) -> list[str]:
    def tag(start: int) -> str:
        slot = next((slot for slot in row.tree.slots if slot.start <= start < slot.end), None)
        return "O" if slot is None else ("B-" if start == slot.start else "I-") + slot.label

    return [tag(word.start()) for word in re.finditer(r"\S+", row.utterance)]
