"""The pretrained Transformers that a parser can start from, a file for each family."""

from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.backbones.bart import Bart
from loras_keras.parsing.backbones.bert import Bert
from loras_keras.parsing.backbones.roberta import Roberta
from loras_keras.parsing.backbones.xlm_roberta import XlmRoberta
from loras_keras.utils.registry import Registry

FAMILIES: Registry[type[Backbone]] = Registry(
    "backbone family", {"bart": Bart, "roberta": Roberta, "bert": Bert, "xlm_roberta": XlmRoberta}
)
