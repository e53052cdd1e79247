"""The shares that benchmarks/serving.md reports do not fall."""

import runpy
from collections import Counter

from tests.helpers import ROOT


def test_few_held_out_values_are_wrong(data_dir):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/values.py"))

    def outcomes(source):
        phrases = list(benchmark[source](data_dir, "held-out"))
        answers = benchmark["our_answers"](phrases)
        for phrase, (found, _) in zip(phrases, answers, strict=True):
            yield phrase.corpus, benchmark["outcome_of"](found, phrase)

    counts = Counter(outcomes("corpus_phrases"))
    english = sum(count for (corpus, _), count in counts.items() if corpus == "English")
    assert counts["English", "wrong"] + counts["German", "wrong"] <= 0.004 * counts.total()
    assert counts["English", "right"] >= 0.7 * english
    counts = Counter(outcomes("nlupp_phrases"))
    assert counts["NLU++", "right"] >= 0.92 * counts.total()
