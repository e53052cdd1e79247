"""Our own tables of the words that the libraries lack: prepositions, idioms and tenses."""

import functools

from loras_keras.parsing.values.languages.table import Table
from loras_keras.utils.registry import Registry

# A language without a table still has what CLDR and dateparser know of it.
LANGUAGES: Registry[Table] = Registry(
    "language",
    {
        "en": f"{__name__}.english:ENGLISH",
        "de": f"{__name__}.germanic:GERMAN",
        "nl": f"{__name__}.germanic:DUTCH",
        "fr": f"{__name__}.romance:FRENCH",
        "es": f"{__name__}.romance:SPANISH",
        "it": f"{__name__}.romance:ITALIAN",
        "pt": f"{__name__}.romance:PORTUGUESE",
        "ru": f"{__name__}.slavic:RUSSIAN",
        "pl": f"{__name__}.slavic:POLISH",
        "ja": f"{__name__}.asian:JAPANESE",
        "ko": f"{__name__}.asian:KOREAN",
        "zh": f"{__name__}.asian:CHINESE",
        "yue": f"{__name__}.asian:CHINESE",
        "hi": f"{__name__}.asian:HINDI",
        "th": f"{__name__}.asian:THAI",
        "vi": f"{__name__}.asian:VIETNAMESE",
    }
    | dict.fromkeys(("sv", "da", "no", "nb", "nn"), f"{__name__}.germanic:SCANDINAVIAN"),
)


@functools.cache
def table_of(language: str) -> Table:
    return LANGUAGES.get(language) or Table()
