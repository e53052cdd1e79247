"""Russian and Polish."""

from loras_keras.parsing.values.languages.table import MINUTE, Table, Term

RUSSIAN = Table(
    {
        "term": {Term(1000, 1000): "тысяча, тысячу"},
        "currency": {"RUB": "руб"},
        "measure": {MINUTE.times(30): "полчаса"},
        "at": "в",
    }
)

POLISH = Table({"at": "o", "relative_day": {-2: "przedwczoraj", 2: "pojutrze"}})
