"""Scores and thresholds as text for a terminal."""

from collections.abc import Iterator
from typing import Any

from loras_keras.errors import printable

_SHOWN = 10


def of_scores(scores: dict[str, Any]) -> Iterator[str]:
    yield f"{scores['rows']} rows: {scores['scored']}"
    yield from _in_words(scores)
    for name, value in scores.items():
        if isinstance(value, float) and (name != "slot_f1" or scores["slots"]):
            yield f"{name:<20}{value:7.1%}"
    for kind in "intents", "slots":
        if scores[kind]:
            yield f"\nprecision  recall      f1  support  {kind}"
        for name, label in scores[kind].items():
            shares = f"{label['precision']:9.1%}{label['recall']:8.1%}{label['f1']:8.1%}"
            yield f"{shares}{label['support']:9}  {printable(name)}"
    if scores["confusions"]:
        yield "\n    times  most confused"
    for pair in scores["confusions"][:_SHOWN]:
        expected, predicted = printable(pair["expected"]), printable(pair["predicted"])
        yield f"{pair['count']:9}  {pair['kind']} {expected} taken for {predicted}"


def _in_words(scores: dict[str, Any]) -> Iterator[str]:
    """The few figures that a product owner needs."""
    yield f"\nUnderstood completely: {scores['frame_accuracy']:.0%} of the messages."
    if scores["slots"]:
        yield f"Right intent, whatever the slots: {scores['intent_accuracy']:.0%}."
    gap = 100 * scores["tree_ece_calibrated"]
    yield f"Its confidence is off by {gap:.0f} in 100 on average."
    if scores.get("answered_accuracy") is not None:
        answered, right = scores["answered"], scores["answered_accuracy"]
        yield f"It answers {answered:.0%} of the messages, and is right on {right:.0%} of those."
    for pair in scores["confusions"][:1]:
        expected, predicted = printable(pair["expected"]), printable(pair["predicted"])
        yield f"Most often confused: the {pair['kind']} {expected}, taken for {predicted}."
    yield "\nAll scores:"


def of_threshold(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['rows']} rows: {result['scored']}"
    yield "threshold  " + ("none" if result["threshold"] is None else f"{result['threshold']:.3f}")
    if result["rows"]:
        low, high = result["answered_range"]
        precision, bound = result["precision"], result["lower_bound"]
        yield f"answered   {result['answered']:.1%} (expect {low:.1%} to {high:.1%} of new rows)"
        yield f"precision  {precision:.1%} (95% sure of at least {bound:.1%})"
    if rows := result["out_of_scope_rows"]:
        yield f"refused    {result['out_of_scope_refused']:.1%} of {rows} out-of-scope rows"
