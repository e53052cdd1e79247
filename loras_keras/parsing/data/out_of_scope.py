"""The names that teams give to the intent of unrelated messages."""

from loras_keras.parsing.data.columns import normalised

_OUT_OF_SCOPE = {normalised(name) for name in ("out_of_scope", "oos", "nlu_fallback")}


def means_out_of_scope(intent: str) -> bool:
    """Says whether an intent is the one under which a team collects unrelated messages.

    Rasa's `out_of_scope/weather` is one too.
    """
    return normalised(intent.partition("/")[0]) in _OUT_OF_SCOPE
