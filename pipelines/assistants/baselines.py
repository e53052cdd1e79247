"""Two intent classifiers that a team might pick instead, tuned on validation rows."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_union

from loras_keras.calibration.measures import expected_calibration_error
from loras_keras.data import Example
from pipelines.assistants.tasks import Task
from pipelines.common.params import Values

Encode = Callable[[list[str]], Any]


def tfidf(task: Task, params: Values, seed: int) -> Values:
    """Logistic regression on words and character n-grams."""
    trials = []
    for sizes in params["gram_sizes"]:
        words = TfidfVectorizer(sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=tuple(sizes), sublinear_tf=True)
        encode = make_union(words, letters).fit(_texts(task.train)).transform
        trials.append(_tuned_head(task, encode, params) | {"gram_sizes": sizes})
    return max(trials, key=lambda trial: trial["val_intent_accuracy"])


def setfit(task: Task, params: Values, seed: int) -> Values:
    """SetFit (Tunstall et al., 2022). Its token embeddings are frozen, as the parser's are."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    rows = Dataset.from_dict({"text": _texts(task.train), "label": _intents(task.train)})
    model = SetFitModel.from_pretrained(params["encoder"])
    model.model_body[0].auto_model.get_input_embeddings().requires_grad_(False)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
            **params["training"],
        )
        Trainer(model, arguments, train_dataset=rows).train_embeddings(rows["text"], rows["label"])
    return _tuned_head(
        task, lambda x: model.model_body.encode(x, normalize_embeddings=True), params
    )


def _tuned_head(task: Task, encode: Encode, params: Values) -> Values:
    """The confidence, and the score for being in scope, is the largest probability."""
    train, validation = encode(_texts(task.train)), encode(_texts(task.validation))
    heads = (
        LogisticRegression(C=inverse_penalty, max_iter=300).fit(train, _intents(task.train))
        for inverse_penalty in params["inverse_penalties"]
    )
    head = max(heads, key=lambda head: head.score(validation, _intents(task.validation)))
    chances = head.predict_proba(encode(_texts(task.test) + task.unrelated))
    related = np.arange(len(chances)) < len(task.test)
    correct = head.classes_[chances[related].argmax(1)] == _intents(task.test)
    return {
        "inverse_penalty": head.C,
        "val_intent_accuracy": head.score(validation, _intents(task.validation)),
        "intent_accuracy": float(correct.mean()),
        "ece": expected_calibration_error(chances[related].max(1), correct),
        "scope_auroc": float(roc_auc_score(related, chances.max(1))) if task.unrelated else None,
    }


def _texts(rows: Sequence[Example]) -> list[str]:
    return [row.utterance for row in rows]


def _intents(rows: Sequence[Example]) -> list[str]:
    return [row.tree.name for row in rows]
