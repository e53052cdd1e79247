"""Reads the SNIPS and ATIS layout: `seq.in`, `seq.out` and `label`, line by line."""

from itertools import zip_longest
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.splits import split_of_folder
from loras_keras.parsing.data.text_files import read_lines
from loras_keras.parsing.data.trees.spans import flat_tree, tagged_text

FILES = ("seq.in", "seq.out", "label")


def is_bio(folder: Path) -> bool:
    return (folder / FILES[0]).is_file() or (folder / FILES[1]).is_file()


def read_bio(file: DataFile, collector: Collector) -> None:
    folder = file.path
    if not folder.is_dir():  # any of the three files stands for its folder
        folder = folder.parent
        collector.split = split_of_folder(folder)
    paths = [folder / name for name in FILES]
    files = [[line.strip() for line in read_lines(path, file.encoding)] for path in paths]
    lengths = {
        max((number for number, line in enumerate(lines, 1) if line), default=0) for lines in files
    }
    for number, row in enumerate(zip_longest(*files, fillvalue=""), 1):
        if not any(row):
            continue
        if not all(row):
            origin = f"{paths[row.index('')]}:{number}"
            cause = (
                f"the line is blank or missing, but not in all of {', '.join(FILES)}; "
                "the three files must agree line by line"
            )
            if len(lengths) > 1:  # then no row is sure to have its own label
                raise InputError(f"{origin}: {cause}")
            collector.reject(origin, cause)
            continue
        utterance, tags, intent = row
        with collector.row(f"{paths[1]}:{number}"):
            slots = tagged_text(utterance, utterance.split(), tags.split(), collector.tag_scheme)
            collector.origin = f"{paths[0]}:{number}"
            collector.add(utterance, flat_tree(utterance, intent, slots))


READER = Reader(
    read_bio,
    FILES,
    recognises=lambda file: file.path.name in FILES,
    opens_path=True,
    recognises_folder=is_bio,
)
