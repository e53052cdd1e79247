"""German, Dutch and the Scandinavian languages."""

from fractions import Fraction

from loras_keras.parsing.values.languages.table import (
    AFTERNOON,
    DAY,
    EVENING,
    HOUR,
    MIDDAY,
    MINUTE,
    MONTH,
    MORNING,
    NIGHT,
    SECOND,
    YEAR,
    Table,
    TenseMarkers,
    Term,
)

_HAVE, _BE = "(?:habe?n?|hat|hast)", "(?:bin|ist|sind)"
_PARTICIPLE = (
    "(?<!mit.)(?<!für.)(?<!bei.)(?<!den.)(?<!ein.)"  # a noun follows these, as in `mit Getränken`
    "(?!geöffnet|geschlossen|geplant|gestellt|eingestellt|gesamt|bereit|bestimmt)"
    r"(?:(?:ab|an|auf|aus|ein|um|zu)?ge\w{3,}(?:t|en)|(?:be|ver)\w{3,}t|\w{3,}iert"
    "|überwiesen|erhalten|bekommen)"
)
# After `sein`, any other participle may be a state, as in `ist am Freitag besetzt`.
_EVENT = r"(?:worden|gewesen|passiert|\w*ge(?:kommen|gangen|fahren|flogen|fallen|stürzt|treten))"


def _inflected(*stems: str) -> str:
    return ", ".join(stem + ending for stem in stems for ending in ("e", "em", "en", "er", "es"))


GERMAN = Table(
    {
        "a": {1: "eine, einer, ne"},
        "cardinal": {2: "zwo"},
        "term": {Term(100, 100): "hundert", Term(1000, 1000): "tausend"},
        "scale": {12: "dutzend", 1000: "tsd", 10**6: "mio", 10**9: "mrd"},
        "denominator": {2: "halb, halbe, halben, halbes", 3: "drittel", 4: "viertel"},
        "half": "halb, halbe, halben, halbes",
        "quarter": "viertel",
        "and_half": "einhalb",
        "mixed": {Fraction(3, 2): "anderthalb, eineinhalb"},
        "point": "komma",
        "minus": "minus",
        "of": "des, im, von",
        "for": "für",
        "exactly": "genau, exakt, pünktlich, punkt",
        "currency": {"CHF": "franken", "EUR": "euros"},
        "cent": {"": "cent, cents, ct", "EUR": "eurocent", "CHF": "rappen"},
        "unit": {
            SECOND: "s, sek",
            MINUTE: "min",
            HOUR: "h, std",
            DAY: "tagen",
            MONTH: "monaten",
            YEAR: "jahren",
        },
        "entire": "ganze, ganzen, ganzes, ganzer",
        "another": "weitere, noch",
        "long": "lang",
        "in": "in",
        "later": "später",
        "ago_first": "vor",
        "after": {1: "nach"},
        "before": {-1: "vor"},
        "at": "um, gegen",
        "about": "etwa, ungefähr, circa, zirka, ca, so",  # `So` is Sunday too
        "roughly": "in etwa",
        "oclock": "uhr, h",
        "named_offset": {15: "viertel"},
        "toward": {45: "viertel", 30: "halb", 15: "dreiviertel"},
        "past": "nach",
        "short_of": "vor",
        "part": {
            MORNING: "früh, in der früh, in der frühe, am morgen, am vormittag",
            MIDDAY: "mittags, am mittag",
            AFTERNOON: "am nachmittag",
            EVENING: "am abend",
            NIGHT: "in der nacht",
        },
        "part_noun": {MIDDAY: "mittag"},
        "near_part": {(-1, NIGHT): "letzte nacht"},
        "now": "genau jetzt, sofort",
        "the": "der, den, dem, das, die, am, zum, vom",
        "on": "am",
        "from": "ab, von",
        "until": "bis",
        "since": "seit",
        "ordinal_mark": "te, ter, ten, ste, ster, sten",
        "month": {1: "jänner"},
        "weekday": {5: "sonnabend"},
        "relative_day": {-3: "vorvorgestern", 3: "überübermorgen"},
        "day_adjective": {
            -1: _inflected("gestrig"),
            0: _inflected("heutig"),
            1: _inflected("morgig"),
        },
        "step": {
            -2: _inflected("vorletzt"),
            -1: _inflected("letzt", "vergangen", "vorig"),
            0: _inflected("dies"),
            1: _inflected("nächst"),
            2: _inflected("übernächst"),
        },
        "coming": "kommenden, kommender",
        "final": {-1: "letzte, letzten, letzter"},
        "day_noun": "tag",
        "week_noun": "woche",
        "month_noun": "monat, monats",
        "year_noun": "jahr, jahres",
    },
    TenseMarkers(
        past=rf"""
            war(?:en|st)? hatte(?:n|st)? wurde(?:n|st)? gab kam(?:en)? ging(?:en)? fuhr(?:en)?
            passierte geschah geschehen verloren gestohlen seit
            (?:kauf|zahl|bezahl|bestell|stürz)ten?_(?:ich|wir|es) ich_(?:kauf|zahl|bezahl|bestell)te
            {_HAVE}(?=.*\b{_PARTICIPLE}\b) {_PARTICIPLE}_{_HAVE}
            {_BE}(?=.*\b{_EVENT}\b) {_EVENT}_{_BE}
        """,
        unclear=rf"{_BE}(?=.*\b{_PARTICIPLE}\b) {_PARTICIPLE}_{_BE}",
        future=r"werden? wird wirst ^\s*(?:buche|reserviere|erinnere|wecke?|plane|stelle?)",
        present="möchten? will wollen brauchen? kann können kannst soll muss bitte",
        plans=r"""
            gebucht buchen reserv\w+ vereinbart geplant eingeladen abgesagt gesagt gehört frage frei
            wollten? haben_sie
        """,
        conjunctions="und aber deshalb weil",
        targets="(?:für|bis|auf)(?:_(?:den|zum))?",
    ),
    is_complete=True,
    compounds=("unit", "quarter", "weekday", "part", "part_noun"),
)

DUTCH = Table(
    {
        "a": {1: "een"},
        "cardinal": {1: "een, één"},
        "half": "half, halve",
        "and_half": "en een half, ënhalf",
        "minus": "min",
        "short_scale": {10**6: "mln", 10**9: "mld"},
        "mixed": {Fraction(3, 2): "anderhalf, anderhalve"},
        "point": "komma",
        "cent": {"": "cent"},
        "unit": {MINUTE.times(15): "kwartier"},
        "in": "over",
        "at": "om, rond",
        "oclock": "uur, u",
        "named_offset": {15: "kwart"},
        "toward": {30: "half"},
        "past": "over",
        "short_of": "voor",
        "near_part": {
            (0, MORNING): "vanochtend, vanmorgen",
            (0, AFTERNOON): "vanmiddag",
            (0, EVENING): "vanavond",
        },
        "the": "de",
        "on": "op",
        "since": "sinds",
        "ordinal_mark": "e, de, ste",
        "step": {-1: "vorige, afgelopen", 0: "deze", 1: "volgende"},
        "coming": "aanstaande, komende",
    },
    TenseMarkers(
        past=r"""
            was waren had hadden werd werden gebeurde gebeurd verloren gestolen
            (?:heb|heeft|hebben|ben)(?=.*\b(?:aan|af|op|over|uit)?ge\w{2,}(?:d|t|en)\b)
        """,
        plans="""
            geopend gesloten geboekt gereserveerd gepland besloten uitgenodigd vraag hebben_jullie
        """,
        future="zal zullen",
        present="wil willen kan kunt kunnen moet graag",
        conjunctions="en maar dus omdat",
        targets="voor tot naar",
    ),
    compounds=("weekday", "relative_day", "part_noun"),
)

SCANDINAVIAN = Table(
    {
        "for": "for, för",
        "at": "kl, klockan, klokken, klokka",
        "toward": {30: "halv"},
        "on": "på",
        "the": "den",
    }
)
