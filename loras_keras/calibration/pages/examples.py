"""Shows a reader the row itself: its text, its tokens, its fields or its picture."""

import base64
import io
import os
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from loras_keras.classifier.labels import as_array
from loras_keras.ops.arguments import invalid

_MOST_CHARACTERS, _SIDE = 1000, 128
_PICTURES = ".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff"


class Shown(NamedTuple):
    text: str = ""
    marked: str = ""  # the token in question, which follows the `text`
    rest: str = ""
    picture: str | None = None  # a `data:` address


class Examples:
    """Holds a user's `examples`, one for each of that many `rows`, or `None`."""

    def __init__(self, examples: Any, rows: int) -> None:
        self._rows, self._are_pictures = getattr(examples, "iloc", examples), False
        if examples is None:
            return
        if isinstance(examples, str | bytes | dict) or not hasattr(examples, "__len__"):
            raise invalid("examples", "a text, a path or an image for each row", type(examples))
        if len(examples) != rows:
            raise ValueError(
                f"Expected {rows:,} `examples`, one for each row. Received: {len(examples):,}"
            )
        # One text that happens to name a picture must not bring that file into the page.
        self._are_pictures = sum(map(_names_picture, examples)) > 0.99 * rows

    def __bool__(self) -> bool:
        return self._rows is not None

    def show(self, row: int, position: int | None = None) -> Shown:
        example: Any = self._rows[row] if self else ""
        if isinstance(example, Image.Image):
            return Shown(picture=_address(example))
        if hasattr(example, "iloc"):
            return Shown(_text(", ".join(f"{key}: {value}" for key, value in example.items())))
        if isinstance(example, str | bytes | os.PathLike):
            if self._are_pictures and _names_picture(example):
                with suppress(OSError, Image.DecompressionBombError), Image.open(example) as image:
                    return Shown(_text(example), picture=_address(ImageOps.exif_transpose(image)))
            return Shown(_text(example))
        array = as_array(example)
        if array.ndim in (2, 3) and array.dtype.kind in "fiub" and (drawn := _image_of(array)):
            return Shown(picture=_address(drawn))
        words = [*map(_text, array.flat)]
        if position is None or position >= len(words):
            return Shown(_text(" ".join(words)))
        before, after = " ".join(words[:position]), " ".join(words[position + 1 :])
        return Shown(before[-_MOST_CHARACTERS:], words[position], _text(after))


def _names_picture(example: Any) -> bool:
    return isinstance(example, str | os.PathLike) and str(example).lower().endswith(_PICTURES)


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text.encode(errors="replace").decode()
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _image_of(array: np.ndarray) -> Image.Image | None:
    """Takes channels last or first, and any range of values."""
    pixels = np.atleast_3d(array).astype(np.float64)
    pixels = pixels if pixels.shape[2] in (1, 3, 4) else np.moveaxis(pixels, 0, 2)
    if pixels.shape[2] not in (1, 3, 4):
        return None
    if array.dtype != np.uint8:
        pixels = np.nan_to_num(pixels - np.nanmin(pixels))
        pixels *= 255 / (pixels.max() or 1)
    return Image.fromarray(np.uint8(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def _address(image: Any) -> str:
    small, file = image.convert("RGB"), io.BytesIO()
    small.thumbnail((_SIDE, _SIDE))
    small.save(file, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
