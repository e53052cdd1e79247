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

_AUXILIARY = "(?:habe?n?|hat|hast|bin|ist|sind)"
_PARTICIPLE = (
    "(?!geöffnet|geschlossen|geplant|gestellt|eingestellt|gesamt|bereit)"
    r"(?:(?:ab|an|auf|aus|ein|um|zu)?ge\w{3,}(?:t|en)|(?:be|ver)\w{3,}t|überwiesen|erhalten|passiert)"
)

GERMAN = Table(
    {
        "a": {1: "eine, einer"},
        "cardinal": {2: "zwo"},
        "term": {Term(100, 100): "hundert", Term(1000, 1000): "tausend"},
        "scale": {12: "dutzend", 10**6: "mio", 10**9: "mrd"},
        "denominator": {2: "halb, halbe, halben, halbes", 3: "drittel", 4: "viertel"},
        "half": "halb, halbe, halben, halbes",
        "quarter": "viertel",
        "and_half": "einhalb",
        "mixed": {Fraction(3, 2): "anderthalb"},
        "point": "komma",
        "minus": "minus",
        "of": "des, im, von",
        "for": "für",
        "exactly": "genau, exakt, pünktlich",
        "currency": {"CHF": "franken", "EUR": "euros"},
        "cent": {"": "cent, cents, ct", "CHF": "rappen"},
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
        "at": "um, gegen, so gegen, so um",
        "about": "etwa, ungefähr, circa, zirka, ca",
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
        "relative_week": {2: "übernächste woche, übernächster woche, übernächsten woche"},
        "step": {
            -1: "letzte, letzten, letzter, letztes, vergangene, vergangenen, vorige, vorigen",
            0: "diese, diesen, dieser, dieses, diesem",
            1: "nächste, nächsten, nächster, nächstes",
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
            {_AUXILIARY}(?=.*\b{_PARTICIPLE}\b) {_PARTICIPLE}_{_AUXILIARY}
        """,
        future=r"werden? wird wirst ^\s*(?:buche|reserviere|erinnere|wecke?|plane|stelle?)",
        present="möchten? will wollen brauchen? kann können kannst soll muss bitte",
        conjunctions="und aber deshalb weil",
        targets="(?:für|bis|auf)(?:_(?:den|zum))?",
    ),
    is_complete=True,
    compounds=("unit", "quarter", "weekday", "part", "part_noun"),
)

DUTCH = Table(
    {
        "half": "half, halve",
        "and_half": "en een half",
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
        future="zal zullen",
        present="wil willen kan kunt kunnen moet graag",
        conjunctions="en maar dus omdat",
        targets="voor tot naar",
    ),
    compounds=("weekday", "relative_day", "part_noun"),
)

SCANDINAVIAN = Table(
    {"at": "kl, klockan, klokken, klokka", "toward": {30: "halv"}, "on": "på", "the": "den"}
)
