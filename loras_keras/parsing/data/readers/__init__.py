"""The file formats, each under the name that `format=` takes. `Reader` says how to add one."""

from dataclasses import replace

from loras_keras.parsing.data.readers import (
    benchmarks,
    conll,
    dialogflow,
    json_files,
    rasa,
    snips,
    tables,
    workbook,
)
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.utils.registry import Registry

__all__ = ["READERS", "DataFile", "Reader"]

_JSON_LINES = replace(json_files.READER, suffixes=json_files.LINES_SUFFIXES)
_JSON_DOCUMENT = replace(json_files.READER, suffixes=(".json",))

# A file goes to the last reader that recognises it. Those of tables take what is left.
READERS: Registry[Reader] = Registry(
    "format",
    {
        "overnight": replace(tables.READER, suffixes=(".tsv",)),
        "top": tables.READER,
        "tsv": replace(tables.READER, suffixes=(".tsv", ".txt")),
        "csv": replace(tables.READER, suffixes=(".csv",)),
        "conll": conll.READER,
        "xsid": replace(conll.READER, suffixes=conll.SUFFIXES),
        "sempre": benchmarks.SEMPRE_READER,
        "mtop": benchmarks.MTOP_READER,
        "json": json_files.READER,
        **dict.fromkeys(["jsonl", "massive"], _JSON_LINES),
        **dict.fromkeys(["intents", "snips", "luis", "clu", "watson"], _JSON_DOCUMENT),
        "rasa_markdown": rasa.MARKDOWN_READER,
        "rasa": rasa.READER,
        "snips_yaml": snips.YAML_READER,
        "xlsx": workbook.READER,
        "dialogflow": dialogflow.READER,
        "bio": conll.BIO_READER,
    },
)
