"""The file formats, each under the name that `format=` takes. `Reader` says how to add one."""

from dataclasses import replace

from loras_keras.parsing.data.readers import (
    bio,
    conll,
    delimited,
    dialogflow,
    json_files,
    mtop,
    rasa,
    rasa_markdown,
    sempre,
    snips_yaml,
    workbook,
)
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.utils.registry import Registry

__all__ = ["READERS", "DataFile", "Reader"]

# A file that fits several readers goes to the last of them.
READERS: Registry[Reader] = Registry(
    "format",
    {
        "json": json_files.READER,
        "jsonl": replace(json_files.READER, suffixes=json_files.LINES_SUFFIXES),
        "massive": replace(json_files.READER, suffixes=json_files.LINES_SUFFIXES),
        "snips": replace(json_files.READER, suffixes=(".json",)),
        "luis": replace(json_files.READER, suffixes=(".json",)),
        "conll": conll.READER,
        "xsid": replace(conll.READER, suffixes=conll.SUFFIXES),
        "rasa": rasa.READER,
        "snips_yaml": snips_yaml.READER,
        "sempre": sempre.READER,
        "mtop": mtop.READER,
        "overnight": replace(delimited.READER, read=delimited.read_forms, suffixes=(".tsv",)),
        "top": delimited.READER,
        "tsv": replace(delimited.READER, suffixes=(".tsv", ".txt")),
        "csv": replace(delimited.READER, suffixes=(".csv",)),
        "rasa_markdown": rasa_markdown.READER,
        "xlsx": workbook.READER,
        "dialogflow": dialogflow.READER,
        "bio": bio.READER,
    },
)
