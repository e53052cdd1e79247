"""How the Hugging Face checkpoints of a family name their settings and their weights."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from loras_keras.errors import InputError

Sizes = dict[str, int | float]

EXACT_GELU = ("gelu", "gelu_python")
_ANY_FAMILY: dict[str, Sequence[Any]] = {
    "is_decoder": (False, None),
    "is_causal": (False, None),
    "add_cross_attention": (False, None),
    "pruned_heads": ({}, None),
    "quantization_config": (None,),
    "auto_map": (None,),  # the checkpoint's own code, which may compute anything
}


class Layout(NamedTuple):
    """What the loader must know of one `model_type` in `config.json`.

    Attributes:
        prefix: What a model with a head puts before the names of the backbone's weights.
        sizes: For each of `Backbone.sizes`, its setting and the default in `transformers`.
        supported: The values that we compute, for each other setting that changes the outputs.
        weights: Replacements, applied in order, from our names of weights to the checkpoint's.
        tokenizer: The class in `transformers` that is used if the checkpoint names none.
    """

    model_type: str
    prefix: str
    sizes: Mapping[str, tuple[str, int | float]]
    supported: Mapping[str, Sequence[Any]]
    weights: Mapping[str, str]
    tokenizer: str

    def read_sizes(self, config: Mapping[str, Any]) -> Sizes:
        """Refuses a `config.json` whose outputs we would not match."""
        for key, values in {**self.supported, **_ANY_FAMILY}.items():
            if key in config and config[key] not in values:
                raise unsupported(key, config[key], values[0])
        sizes: Sizes = {}
        for name, (key, default) in self.sizes.items():
            sizes[name] = value = config.get(key, default)
            if type(value) is not type(default) or not value > 0:
                kind = "whole number" if isinstance(default, int) else "fraction"
                raise InputError(f"{key} in config.json is {value!r}, not a positive {kind}")
        for name, (key, _) in self.sizes.items():
            if name.endswith("num_heads") and sizes["hidden_dim"] % sizes[name]:
                raise InputError(f"{key} in config.json does not divide the model's width")
        return sizes

    def their_name(self, name: str) -> str:
        for ours, theirs in self.weights.items():
            name = re.sub(ours, theirs, name)
        name = re.sub("/(kernel|gamma)$", "/weight", name).replace("/beta", "/bias")
        return name.replace("/", ".")


def unsupported(key: str, value: Any, ours: Any) -> InputError:
    return InputError(
        f"config.json sets {key} to {json.dumps(value):.80}, which the parser lacks; use a "
        f"checkpoint in which it is {json.dumps(ours)}"
    )
