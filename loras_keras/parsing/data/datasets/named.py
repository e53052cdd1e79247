"""The public data sets that have a name, and where their files come from."""

import fnmatch
import os
import re
from importlib import resources
from pathlib import Path

from loras_keras.errors import InputError

_SLOT_GATED = (
    "https://raw.githubusercontent.com/MiuLab/SlotGated-SLU/"
    "61f0307c729b1fad479ef1de94aa5ac5dee601b0/data/"
)
_SOURCES = {
    "snips": _SLOT_GATED + "snips/",
    "atis": _SLOT_GATED + "atis/",
    "topv2": "https://raw.githubusercontent.com/AimerYoung/LLaMA-Factory/"
    "8083b9b7087364b97f99be084904f06b77f739ba/data/TOPv2/",
    "overnight": "https://raw.githubusercontent.com/rhythmcao/semantic-parsing-dual/"
    "bd419acf391a9f5fe9eeedbcf7799b350138a6da/data/overnight/",
}
_NAME = re.compile(r"demo|snips|atis|topv2(?:/\w+(?:@\w*)?)?|overnight/\w+")

NAMES = "demo, snips, atis, topv2, topv2/weather, topv2/weather@25spis, overnight/housing"


def is_name(source: object) -> bool:
    return isinstance(source, str) and _NAME.fullmatch(source) is not None


def fetch(name: str) -> list[Path]:
    """Returns the local files or folders of a public set, training rows first."""
    paths = [_local(file) for file in _files(name)]
    return list(dict.fromkeys(path if path.suffix == ".tsv" else path.parent for path in paths))


def _files(name: str) -> list[str]:
    """Picks a set's files from those that have a checksum."""
    family, domain, size = re.split("[/@]", name + "//")[:3]
    known, splits = sorted(_checksums()), ("train", "valid", "eval", "test")
    if "@" in name:
        few = [f"topv2/low_resource_splits/{domain}_{split}_{size}.tsv" for split in splits[:2]]
        files = [*few, f"topv2/{domain}_test.tsv"] if few[0] in known else []
    else:
        patterns = [f"{family}/{domain or '*'}_{s}.tsv" for s in splits]
        patterns += [f"{family}/{split}/*" for split in splits]
        files = [file for pattern in patterns for file in fnmatch.filter(known, pattern)]
    if not files:
        domains = re.findall(rf"{family}/(\w+)_test", " ".join(known))
        raise InputError(
            f"there is no {name}; the domains are {', '.join(domains)}, and TOPv2 has reminder and "
            "weather at 10, 25, 50, 100, 250, 500 and 1000 SPIS, as in topv2/weather@25spis"
        )
    return files


def _checksums() -> dict[str, str]:
    lines = resources.files(__package__).joinpath("checksums.txt").read_text().splitlines()
    return {file: checksum for checksum, file in map(str.split, lines)}


def _local(file: str) -> Path:
    if folder := os.environ.get("LORAS_DATA_DIR"):
        path = Path(folder).expanduser() / file
        if not path.is_file():
            raise InputError(
                f"{path} is missing; put it there, or unset LORAS_DATA_DIR to download"
            )
        return path

    import pooch

    family, _, rest = file.partition("/")
    url = _SOURCES[family] + rest
    cache = pooch.create(
        path=pooch.os_cache("loras_keras"),
        base_url="",
        registry={file: _checksums()[file]},
        urls={file: url},
    )
    advice = "or set LORAS_DATA_DIR to a folder that holds " + file
    try:
        return Path(cache.fetch(file))
    except OSError as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}); check the connection, {advice}"
        ) from error
    except ValueError as error:
        raise InputError(
            f"{url} does not have the expected SHA-256; try again, {advice}"
        ) from error
