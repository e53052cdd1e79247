"""Recognises a file's format and hands the file to its reader."""

from contextlib import suppress
from pathlib import Path

from loras_keras.parsing.data.collector import Collector, NotDataError, UnreadableError
from loras_keras.parsing.data.markup import has_markup
from loras_keras.parsing.data.readers import READERS, DataFile, Reader
from loras_keras.parsing.data.readers.delimited import read_unrecognised
from loras_keras.parsing.data.trees.spans import TagScheme

_ADVICE_BY_SUFFIX = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys([".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z"], "unpack it first"),
    **dict.fromkeys([".parquet", ".rds", ".pkl", ".pdf", ".docx"], "export the rows as CSV"),
}


def candidate_readers(format: str | None) -> dict[str, Reader]:
    """Returns the reader of `format`, or else all readers in the order in which they are asked."""
    return {name: READERS[name] for name in reversed(list(READERS)) if format in (None, name)}


def read_file(path: Path, collector: Collector, reader: Reader | None = None) -> None:
    """Reads a file in the format that the user named, or else in the one that it shows."""
    file = DataFile(path, collector.encoding)
    if reader is None:
        reader = READERS[collector.format] if collector.format else _recognise(file, collector)
    if not reader.opens_path:
        if not file.text or file.text.isspace():
            return
        collector.has_markup = has_markup(file.text)
    collector.tag_scheme, progress, split = TagScheme(), collector.progress, collector.split
    reader.read(file, collector)
    if collector.tag_scheme.seen == {"I-"}:
        collector.go_back(progress)
        collector.tag_scheme.is_iob1, collector.split = True, split
        reader.read(file, collector)


def _recognise(file: DataFile, collector: Collector) -> Reader:
    advice = _ADVICE_BY_SUFFIX.get(file.suffix)
    readers = list(candidate_readers(None).values())
    if advice:
        readers = [reader for reader in readers if file.suffix in reader.suffixes]
    for reader in readers:
        with suppress(UnreadableError):  # what is not text may still suit another reader
            by_suffix = not reader.resembles and file.suffix in reader.suffixes
            if reader.recognises(file) if reader.recognises else by_suffix:
                return reader
    if advice:
        raise NotDataError(
            f"{file.path}: found no utterances with intents, since {file.suffix} files are not "
            f"read; {advice}"
        )
    for reader in readers:
        if reader.resembles and reader.resembles(file, collector):
            return reader
    return Reader(read_unrecognised, suffixes=())
