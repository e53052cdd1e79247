"""XLM-R (Conneau et al., 2020), a RoBERTa for a hundred languages with a unigram tokenizer."""

from typing import ClassVar

import keras_nlp

from loras_keras.parsing.backbones.backbone import TINY, Preset
from loras_keras.parsing.backbones.bert import BERT_LAYOUT
from loras_keras.parsing.backbones.roberta import ROBERTA_LAYOUT, Roberta
from loras_keras.parsing.tokenizers.unigram import Unigram


class XlmRoberta(Roberta):
    model_class = keras_nlp.models.XLMRobertaBackbone
    tokenizer_class = Unigram
    presets: ClassVar = {
        "xlm-roberta-base": Preset("hf://FacebookAI/xlm-roberta-base", learning_rate=1e-4),
        "tiny-xlm-roberta": TINY,
    }
    layout = ROBERTA_LAYOUT._replace(
        model_type="xlm-roberta", sizes=BERT_LAYOUT.sizes, tokenizer="XLMRobertaTokenizer"
    )
