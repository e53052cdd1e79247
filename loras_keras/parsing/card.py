"""The model card, `parser.json`: all that a model folder knows besides its weights and tokens."""

from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationInfo, field_validator

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.grammars import GRAMMARS
from loras_keras.parsing.settings import Settings

FORMAT_VERSION = 3


class Card(BaseModel):
    """`family`, `network` and `grammar` are names in the registries of those parts."""

    format_version: int = FORMAT_VERSION
    family: str
    network: str
    grammar: str
    rules: Any  # the grammar itself
    sizes: dict[str, int | float]
    decoder_layers: int
    tokenizer: str | None = None  # if not the family's own
    revision: str | None = None  # of the backbone on the hub
    settings: Settings
    confidence_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    slot_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    intent_temperature: float = Field(gt=0)
    threshold: float | None = Field(None, ge=0, le=1)
    threshold_on: Literal["tree", "intent"] = "tree"
    lexicon: Lexicon = Field(default_factory=Lexicon)
    data_fingerprint: str
    history: list[dict[str, float]]

    @field_validator("rules")
    @classmethod
    def _as_grammar(cls, rules: Any, info: ValidationInfo) -> Any:
        return TypeAdapter(GRAMMARS[info.data["grammar"]]).validate_python(rules)
