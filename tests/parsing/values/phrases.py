"""Phrases with their values on Tuesday 16 March 2027 at 9:00, by language and kind."""


def money(amount, currency):
    return {"amount": amount, "currency": currency}


def seconds(count):
    return {"seconds": count}


PHRASES = {
    ("en", "number"): {
        "two hundred and five": 205,
        "4 hundred fifty": 450,
        "2 thousand 5 hundred": 2500,
        "two and a half million": 2_500_000,
        "minus three point one four": -3.14,
        "1½": 1.5,
        "2.5k": 2500,
    },
    ("en", "amount"): {
        "4 hundred fifty dollars": money(450, "USD"),
        "a dollar": money(1, "USD"),
        "US$35": money(35, "USD"),
        "twenty bucks": money(20, "USD"),
        "$20 CAD": money(20, "CAD"),
        "£1.5m": money(1_500_000, "GBP"),
        "-5 dollars and 50 cents": money(-5.5, "USD"),
        "50p": money(0.5, "GBP"),
        "20": money(20, None),
    },
    ("en-CA", "amount"): {"$20": money(20, "CAD"), "twenty bucks": money(20, "CAD")},
    ("en", "date"): {
        "a week from today": "2027-03-23",
        "five days after tomorrow": "2027-03-22",
        "three weeks from now": "2027-04-06",
        "the day before yesterday": "2027-03-14",
        "Friday": "2027-03-19",
        "Tuesday": "2027-03-23",
        "next Friday": "2027-03-26",
        "Friday last week": "2027-03-12",
        "Monday 3 May": "2027-05-03",
        "Monday the 15th": "2027-03-15",
        "February 29": "2028-02-29",
        "the 31st": "2027-03-31",
        "the last Friday of next month": "2027-04-30",
        "first of February twenty seventeen": "2017-02-01",
        "since yesterday": "2027-03-15",
        "since Monday": "2027-03-15",
        "today's": "2027-03-16",
        "tomorrow 6.45pm": "2027-03-17T18:45:00",
        "tonight at midnight": "2027-03-17T00:00:00",
    },
    ("en-US", "date"): {"2/19/27": "2027-02-19", "10-31-74": "1974-10-31", "9/3": "2027-09-03"},
    ("en-GB", "date"): {"9/3/2022": "2022-03-09", "9/3": "2028-03-09"},
    ("en", "time"): {
        "quarter to seven in the evening": "18:45:00",
        "quarter to twelve in the morning": "11:45:00",
        "twenty to six at night": "17:40:00",
        "ten to twelve": "11:50:00",
        "at 10 to 12": "11:50:00",
        "5 tonight": "17:00:00",
        "five oh five p. m.": "17:05:00",
        "at 5": "05:00:00",
        "in 8 hours": "17:00:00",
    },
    ("en", "datetime"): {
        "tomorrow at 5 pm": "2027-03-17T17:00:00",
        "for 9 am tomorrow": "2027-03-17T09:00:00",
        "tomorrow 6.45pm": "2027-03-17T18:45:00",
        "Friday night at 1": "2027-03-20T01:00:00",
        "in half an hour": "2027-03-16T09:30:00",
        "2027-03-20T10:00:00+01:00": "2027-03-20T10:00:00+01:00",
        "at 5": "05:00:00",
    },
    ("en", "duration"): {
        "an hour and a half": seconds(5400),
        "two and a half hours": seconds(9000),
        "three quarters of an hour": seconds(2700),
        "1h 05m": seconds(3900),
        "two months": {"months": 2},
        "1 year and 2 days": {"months": 12, "seconds": 172_800},
    },
    ("de", "number"): {"1.234,5": 1234.5, "zweihundertfuenf": 205},
    ("de", "amount"): {"8 hundert Euro": money(800, "EUR"), "5 Dollar": money(5, "USD")},
    ("de", "date"): {
        "morgen": "2027-03-17",
        "morgen um 17 Uhr": "2027-03-17T17:00:00",
        "Montagabend um halb acht": "2027-03-22T19:30:00",
        "heute in einer Woche": "2027-03-23",
        "Freitag, den 19.03.27": "2027-03-19",
    },
    ("de", "duration"): {"eine Stunde": seconds(3600), "eine Viertelstunde": seconds(900)},
    ("fr", "number"): {"mille neuf cent quatre-vingt-quatre": 1984, "septante": 70},
    ("fr", "datetime"): {
        "demain matin à 8h30": "2027-03-17T08:30:00",
        "huit heures moins le quart": "07:45:00",
        "il y a trois jours": "2027-03-13",
        "le 1er avril": "2027-04-01",
    },
    ("es", "datetime"): {
        "mañana a las 5 de la tarde": "2027-03-17T17:00:00",
        "pasado mañana": "2027-03-18",
        "el miercoles": "2027-03-17",
    },
    ("es-MX", "amount"): {"ciento cinco pesos": money(105, "MXN")},
    ("it", "datetime"): {"domani sera alle 8 e mezza": "2027-03-17T20:30:00"},
    ("pt", "datetime"): {"na segunda-feira às 9": "2027-03-22T09:00:00"},
    ("nl", "datetime"): {"morgen om half acht": "2027-03-17T07:30:00"},
    ("sv", "datetime"): {"i morgon kl 17": "2027-03-17T17:00:00"},
    ("ru", "datetime"): {"завтра в 5 часов вечера": "2027-03-17T17:00:00"},
    ("tr", "datetime"): {"üç gün önce": "2027-03-13"},
    ("ja", "amount"): {"3万5千円": money(35_000, "JPY")},
    ("ja", "datetime"): {"明日の午後5時半": "2027-03-17T17:30:00", "来週の金曜日": "2027-03-26"},
    ("ko", "amount"): {"오만원": money(50_000, "KRW")},
    ("ko", "datetime"): {"내일 오후 세 시": "2027-03-17T15:00:00", "4월 7일": "2027-04-07"},
    ("zh", "number"): {"两百零五": 205},
    ("zh", "datetime"): {"明天凌晨两点": "2027-03-17T02:00:00", "下週三": "2027-03-24"},
    ("zh", "duration"): {"一个半小时": seconds(5400)},
}

# Each of these is ambiguous, wrong, or more than one value.
GUESSES = {
    ("en", "number"): "02134; 007; 1,5; 2²; a few; 1 2; 5-6; 24/7; twenty fifth; two million five",
    ("en", "amount"): "$05; 2 cup; 5 yen 50; 5 cents 20; 5.50 dollars 20; 5 euros 20 pence; "
    "$5-10; 5 dollars euros; a $5; 10 pesos; 5 marks",
    ("en", "time"): "25:00; 9 to 5; 2 to 4 pm; 10 to 12; 5 till 6 pm; from 10 to 12; 24:30; 24 pm; "
    "from ten to twelve; 5 pm am; 4pm CET; after 5pm; two hours",
    ("en", "date"): "9/3/2022; Tuesday 3 May; April; next week; 31 February; 13/13; 1 2; "
    "tomorrow at 25; since tomorrow; March 10-15; Monday to Friday; tomorrow for 5; not tomorrow; "
    "before Friday; tomorrow in 2 days; Friday at midnight; from ten to twelve tomorrow; "
    "in 1.5 months; 5pm until tomorrow",
    ("en", "duration"): "2 hours 3 hours; 2 to 3 hours; 2 weeks ago; -5 minutes; 1:30",
    ("en", "text"): "20",
    ("de", "datetime"): "nächsten Freitag; um 3; 17.10; die letzte Woche; 1.12 nach 8 Uhr",
    ("de", "duration"): "eins; 17 Uhr",
    ("hi", "date"): "कल; परसों",
    ("ja", "datetime"): "十二月; 5時10分前",
    ("ja", "duration"): "3月; 5時",
    ("zh", "number"): "两百五; 一万五",
    ("zh", "datetime"): "上午12点",
    ("und", "number"): "1,500; 1.5",
    ("und", "date"): "3/4/2027; tomorrow",
}
