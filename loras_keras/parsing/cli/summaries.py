"""Scores, thresholds and comparisons as text for a terminal."""

import json
from collections.abc import Iterator
from typing import Any

from loras_keras.errors import printable
from loras_keras.parsing.data.collector import brief

_SHOWN = 10
_VERDICTS = {
    "answered_rightly": "Answered rightly",
    "answered_wrongly": "Answered wrongly",
    "fell_back": "Fell back",
}
_CHANGES = {  # with the model whose mistake is shown
    "fixed": ("Fixed", "old"),
    "newly_wrong": ("Answered wrongly, where the old model fell back", "new"),
    "broken": ("Broken", "new"),
}
_GATED = {
    "tree": "the intent and all slots together; --intent-only leaves the slots out",
    "intent": "the intent alone",
}
_OUTCOMES = {
    "worse": "The new model is clearly worse.",
    "better": "The new model is clearly better.",
    "unclear": "These rows show no clear difference between the models.",
}


def of_scores(scores: dict[str, Any]) -> Iterator[str]:
    yield f"{scores['rows']} rows: {scores['scored']}"
    yield from _in_words(scores)
    for name, value in scores.items():
        is_shown = name not in _VERDICTS and (name != "slot_f1" or scores["slots"])
        if isinstance(value, float) and is_shown:
            yield f"{name:<21}{value:7.1%}"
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
    yield ""
    for key, title in _VERDICTS.items():
        yield f"{title + ':':<18}{scores[key]:6.1%}"
    yield ""
    if (unseen := scores.get("unseen")) and unseen["rows"]:
        share = f"{unseen['answered_rightly']:.1%}"
        yield f"Of the {unseen['rows']} rows not trained on, it answers {share} rightly."
    if (refused := scores["out_of_scope_refused"]) is not None:
        yield f"It refuses {refused:.0%} of the out-of-scope messages, which counts as right."
    if scores["slots"]:
        yield f"Its best guess has the right intent for {scores['intent_accuracy']:.0%}."
    gap = 100 * scores["tree_ece_calibrated"]
    yield f"Its confidence is off by {gap:.0f} in 100 on average."
    for pair in scores["confusions"][:1]:
        expected, predicted = printable(pair["expected"]), printable(pair["predicted"])
        yield f"Most often confused: the {pair['kind']} {expected}, taken for {predicted}."
    yield "\nOther scores:"


def of_diff(result: dict[str, Any], accepts_values: bool = False) -> Iterator[str]:
    yield f"{result['rows']} rows: {result['scored']}"
    for key, (title, side) in _CHANGES.items():
        if result[key]:
            yield f"\n{title}: {len(result[key])}"
        for row in result[key]:
            where = f" ({row['origin']})" if row["origin"] else ""
            yield printable(f'  "{brief(row["utterance"], 100)}"{where}')
            yield printable(f"      {side}: {row[side]['mistake']}")
    if changes := result["changed_values"]:
        yield f"\nResolved differently: {len(changes)}"
    for change in changes:
        before, after = (json.dumps(change[side], ensure_ascii=False) for side in ("old", "new"))
        yield printable(f'  {change["slot"]} "{change["value"]}" was {before}, and is {after}')
    yield from _differences(result)
    if result["unseen"]:
        yield f"\nOn the {result['unseen']['rows']} rows that neither model trained on:"
        yield from _differences(result["unseen"])
    elif result["trained_on"]:
        yield "\nA model trained on each of these rows, so they say little about new messages."
    if result["lost_intents"]:
        yield f"\nThe new model has lost the intent {printable(', '.join(result['lost_intents']))}."
    if altered := result["altered_slots"]:
        yield f"\nThe new model gives other values for {printable(', '.join(altered))}."
    if altered and not accepts_values:
        yield "If you mean its values to change, pass --accept-values."
    old, new = result["thresholds"].values()
    if (old is None) != (new is None):
        yield f"\nOnly the {'new' if old is None else 'old'} model has a threshold."
    elif old != new:
        yield f"\nThe thresholds differ: {old:.3f} for the old model, and {new:.3f} for the new."
    yield f"\n{_OUTCOMES[result['outcome']]}"


def _differences(shares: dict[str, Any]) -> Iterator[str]:
    yield f"\n{'':<17}{'old':>7}{'new':>8}  change in points (95% interval)"
    for key, title in (_VERDICTS | {"guessed_rightly": "Best guess right"}).items():
        share = shares[key]
        change, low, high = (f"{100 * share[name]:+z.1f}" for name in ("difference", "low", "high"))
        yield f"{title:<17}{share['old']:7.1%}{share['new']:8.1%}{change:>8} ({low} to {high})"


def of_threshold(result: dict[str, Any]) -> Iterator[str]:
    yield f"{result['rows']} rows: {result['scored']}"
    yield "threshold  " + ("none" if result["threshold"] is None else f"{result['threshold']:.3f}")
    if result["threshold"]:
        yield "applies to " + _GATED[result["threshold_on"]]
    if result["replaced"] is not None:
        yield f"replaced   {result['replaced']:.3f}"
    if result["rows"]:
        low, high = result["answered_range"]
        precision, bound = result["precision"], result["lower_bound"]
        yield f"answered   {result['answered']:.1%} (expect {low:.1%} to {high:.1%} of new rows)"
        yield f"precision  {precision:.1%} ({result['level']:.0%} sure of {bound:.1%} on new rows)"
    if rows := result["out_of_scope_rows"]:
        yield f"refused    {result['out_of_scope_refused']:.1%} of {rows} out-of-scope rows"
