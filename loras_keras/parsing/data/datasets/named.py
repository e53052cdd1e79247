"""The public data sets that have a name, and where their files come from."""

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
_DOMAINS = ("alarm", "event", "messaging", "music", "navigation", "reminder", "timer", "weather")
_FEW_SHOT_DOMAINS = ("reminder", "weather")
_OVERNIGHT_DOMAINS = (
    "basketball",
    "blocks",
    "calendar",
    "housing",
    "publications",
    "recipes",
    "restaurants",
    "socialnetwork",
)
_SPIS = ("10", "25", "50", "100", "250", "500", "1000")
_NAME = re.compile(r"snips|atis|topv2(?:/(?P<domain>\w+)(?:@(?P<size>\w*))?)?|overnight/\w+")

NAMES = "demo, snips, atis, topv2, topv2/weather, topv2/weather@25spis, overnight/housing"


def is_public_set(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def fetch(name: str) -> list[Path]:
    """Returns the local files or folders of a public set, training rows first."""
    paths = [_local(file) for file in _files(name)]
    if name.startswith(("topv2", "overnight")):
        return paths
    return list(dict.fromkeys(path.parent for path in paths))


def _files(name: str) -> list[str]:
    if name in ("snips", "atis"):
        files = ("seq.in", "seq.out", "label")
        return [f"{name}/{split}/{file}" for split in ("train", "valid", "test") for file in files]
    if name.startswith("overnight/"):
        if name.removeprefix("overnight/") not in _OVERNIGHT_DOMAINS:
            raise InputError(f"there is no {name}; the domains are {', '.join(_OVERNIGHT_DOMAINS)}")
        return [f"{name}_{split}.tsv" for split in ("train", "test")]
    domain, _, size = name.removeprefix("topv2").removeprefix("/").partition("@")
    if domain and domain not in _DOMAINS:
        raise InputError(f"TOPv2 has no domain {domain!r}; use one of {', '.join(_DOMAINS)}")
    if "@" not in name:
        domains = [domain] if domain else _DOMAINS
        return [f"topv2/{d}_{split}.tsv" for split in ("train", "eval", "test") for d in domains]
    if domain not in _FEW_SHOT_DOMAINS or size not in [f"{n}spis" for n in _SPIS]:
        raise InputError(
            f"TOPv2 has no sample {name!r}; it has {' and '.join(_FEW_SHOT_DOMAINS)} at "
            f"{', '.join(_SPIS)} SPIS, as in topv2/weather@25spis"
        )
    few = [f"topv2/low_resource_splits/{domain}_{split}_{size}.tsv" for split in ("train", "valid")]
    return [*few, f"topv2/{domain}_test.tsv"]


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
