"""English."""

from loras_keras.parsing.values.languages.table import (
    AFTERNOON,
    DAY,
    EVENING,
    HOUR,
    MINUTE,
    MONTH,
    MORNING,
    NIGHT,
    SECOND,
    TONIGHT,
    WEEK,
    YEAR,
    Table,
    TenseMarkers,
    Term,
    Words,
)

_NUMBERS: Words = {
    "a": {1: "a, an"},
    "cardinal": {0: "nought, naught"},
    "oh": {0: "oh, o, zero"},
    "term": {Term(100, 100): "hundred", Term(1000, 1000): "thousand"},
    "scale": {12: "dozen, dozens", 10**5: "lakh, lakhs, lac", 10**7: "crore, crores"},
    "short_scale": {1000: "grand", 10**6: "mil, mln, mn", 10**9: "bn, bln"},
    "denominator": {
        2: "half",
        3: "third, thirds",
        4: "quarter, quarters, fourth, fourths",
        5: "fifth, fifths",
        8: "eighth, eighths",
        10: "tenth, tenths",
    },
    "half": "half",
    "quarter": "quarter",
    "and_half": "and a half",
    "point": "point, dot",
    "minus": "minus, negative",
    "over": "over",
    "of": "of",
    "for": "for",
    "exactly": "exactly, precisely",
}
_MONEY: Words = {
    "currency": {"GBP": "quid, sterling, pounds sterling", "INR": "rs", "CNY": "rmb"},
    "bucks": "buck, bucks",
    "cent": {"": "cent, cents, c, ¢, penny, pennies", "GBP": "pence, p", "INR": "paisa, paise"},
    "money_scale": {10**6: "m", 10**9: "b"},
}
_LENGTHS: Words = {
    "unit": {
        SECOND: "s, sec, secs",
        MINUTE: "m, min, mins",
        HOUR: "h, hr, hrs",
        DAY: "d",
        WEEK: "wk, wks",
        WEEK.times(2): "fortnight, fortnights",
        MONTH: "mo, mos, mth, mths",
        YEAR: "y, yr, yrs",
        YEAR.times(10): "decade, decades",
    },
    "entire": "all, whole, full, entire",
    "another": "another, an extra, an additional",
    "more": "more, extra, additional, full, whole",
    "lasting": "lasting",
    "long": "long",
    "in": "in, after",
    "later": "later, from now",
    "ago": "ago, back",
    "after": {1: "after, from"},
    "before": {-1: "before"},
}
_TIMES: Words = {
    "at": "at",
    "filler": "by, for",
    "about": "about, around, approximately, approx, roughly",
    "roughly": "ish, or so, approximately, sharp, exactly",
    "oclock": "o'clock, h",
    "meridiem": {"am": "in the a.m.", "pm": "in the p.m."},
    "named_hour": {12: "midday"},
    "named_offset": {15: "quarter", 30: "half"},
    "past": "past, after",
    "to": "to, till, til",
    "short_of": "before",
    "part": {
        MORNING: "morning, in morning",
        AFTERNOON: "afternoon, in afternoon",
        EVENING: "evening, in evening",
        NIGHT: "night, in the night",
    },
    "near_part": {(0, TONIGHT): "tonight, tonite", (-1, NIGHT): "last night"},
    "now": "right now, just now",
}
_DAYS: Words = {
    "the": "the",
    "on": "on",
    "from": "from, starting, starting from",
    "until": "until, till, til, to, by",
    "since": "since",
    "possessive": "s",
    "ordinal_mark": "st, nd, rd, th",
    "weekday": {2: "weds", 3: "thur, thurs"},
    "relative_day": {0: "todays", 1: "tomorrows, tmr, tmrw, tomorow, tommorow, tommorrow"},
    "step": {-1: "last, past, this past, previous", 0: "this, current", 1: "next"},
    "coming": "coming, this coming, upcoming, this upcoming",
    "final": {-1: "last"},
    "day_noun": "day",
    "week_noun": "week",
    "month_noun": "month",
    "year_noun": "year",
}

# A request counts only at the start of a clause, since `book` and `call` are nouns too.
_OPENING = r"(?:^\s*|please_|(?:can|could|would)_you_|(?:want|need|like|wanted)_to_)"
# A verb is followed by its object or a preposition, unlike the adjective of `fried chicken`.
_AFTER_VERB = (
    r"(?=\s*(?:…|$)|_(?:me|us|it|him|her|them|my|our|an?|the|on|in|into|at|to|for|from|by|with"
    r"|up|down|off|out|over|twice|again|\w+ing)\b)"
)
_TENSE = TenseMarkers(
    past=r"""
        (?:was|were|had|did)(?:n'?t)? been ago since happened occurred
        ate became began bit blew bought broke brought built came caught chose drank drew drove fell
        felt flew forgot fought found froze gave got heard held kept knew lent lost made met paid
        ran rang rode said sank sat saw sent shot slept slid sold spent spoke stole stood struck
        threw told took tore went withdrew woke won wore wrote
        (?:i|we|he|she|they|someone|somebody)(?:'ve|_have|_just)?_(?:\w+[^e\W]ed|hit|hurt|left|cut)
    """,
    participle=rf"\w+[^e\W]ed{_AFTER_VERB} born broken stolen taken hit hurt",
    unclear=r"\w+[^e\W]ed",
    future=rf"""
        will won't shall \w+'ll gonna (?:am|is|are|\w+'m|\w+'re)_going_to
        {_OPENING}(?:book|reserve|schedule|reschedule|remind|wake|arrange|deliver|plan|set)
    """,
    present=rf"""
        (?:want|need|like|get|have)_(?:it|them|this|(?:my|the|our)_\w+)_(?:\w+ed|sent|paid|made)
        (?:is|are)_(?:\w+ed|broken|taken) (?:have|has|\w+'ve)_got
        (?:was|were)_(?:wondering|hoping|thinking|planning|looking) (?:i|we)(?:_just)?_wanted
        am is are \w+'m \w+'re can can't could would should must \w+'d_like
        wants? needs? wanna let's please (?:is|are)_being (?:what|where|there)_?'s
        {_OPENING}(?:send|ship|move|change|cancel|make|pay|transfer|call|find|show|tell|add|put)
        {_OPENING}(?:create|delete|remove|update)
    """,
    neutral=r"""
        (?:a|an|the|my|our|your|any|some|with|be|being|get)_(?:\w+ed|sent|paid|made|held|bit|shot|lost|sold)
        scheduled planned expected supposed named labell?ed marked closed shed hundred united
    """,
    plans=r"""
        (?:want|need|plann|intend|expect|ask|book)(?:ed|ing) book remind\w* meant meaning going_to
        (?:hop|decid|agre|promis|suppos|invit|reserv|(?:re)?schedul|arrang|requir)(?:e|ed|ing)
        reservations? cancell?ed predicted anticipated available free due upcoming
        if would \w+'d_(?:rather|prefer) wish said told heard thought question (?:i|we)_got_an?
    """,
    conjunctions="and but so because then",
    targets=r"(?:for|until|till|to|by|about|regarding)(?:_the)?",
)

ENGLISH = Table(
    _NUMBERS | _MONEY | _LENGTHS | _TIMES | _DAYS, _TENSE, is_complete=True, has_conventions=True
)
