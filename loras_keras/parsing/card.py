"""The model card, `parser.json`: all that a model folder knows besides its weights and tokens."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationInfo, field_validator

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.grammars import GRAMMARS
from loras_keras.parsing.settings import Settings

FORMAT_VERSION = 4


class Card(BaseModel):
    """`family`, `network` and `grammar` are names in the registries of those parts.

    Attributes:
        confidence_weights: Of the regression that judges a tree with slots, after its intent.
        slotless_weights: Of the one that judges a tree without slots.
        slot_weights: Of the one that judges a slot.
        least_in_scope: The `in_scope` under which a message is taken to be out of scope.
        checksums: The SHA-256 of each other file of the folder.
        exported_from: In an ONNX export, the `checksums` of the model folder.
        bits: Of the encoder's weights.
    """

    format_version: int = FORMAT_VERSION
    family: str
    network: str
    grammar: str
    rules: Any  # the grammar itself
    sizes: dict[str, int | float]
    decoder_layers: int
    tokenizer: str | None = None  # None is the family's own
    revision: str | None = None  # of the backbone on the hub
    settings: Settings
    confidence_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    slotless_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    slot_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    intent_temperature: float = Field(gt=0)
    least_in_scope: float = Field(ge=0, le=1)
    threshold: float | None = Field(None, ge=0, le=1)
    threshold_on: Literal["tree", "intent"] = "tree"
    lexicon: Lexicon = Field(default_factory=Lexicon)
    data_fingerprint: str
    history: list[dict[str, float]]
    checksums: dict[str, str] = {}
    exported_from: dict[str, str] = {}
    bits: Literal[8, 32] = 32

    @property
    def scope_limit(self) -> float:
        """The `least_in_scope`, unless a threshold of 0 has turned every fallback off."""
        return 0.0 if self.threshold == 0 else self.least_in_scope

    def model_id(self) -> str:
        """Changes with the weights, through their checksum or their history, and the threshold."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32]

    @field_validator("rules")
    @classmethod
    def _as_grammar(cls, rules: Any, info: ValidationInfo) -> Any:
        return TypeAdapter(GRAMMARS[info.data["grammar"]]).validate_python(rules)
