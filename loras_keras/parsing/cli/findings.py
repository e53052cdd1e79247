"""What `loras check` found, as text for a terminal."""

from collections.abc import Callable, Iterable
from typing import Any

from loras_keras.parsing.data.checking import RARE
from loras_keras.parsing.data.collector import brief, capped, listing

_SHOWN, _PLACES = 10, 4
_HARMFUL = (
    "skipped",
    "too_long",
    "cut_words",
    "conflicts",
    "similar_labels",
    "shared_between_splits",
    "rare_intents",
    "unmarked_entities",
    "not_in_domain",
)


def harmful(report: dict[str, Any]) -> list[str]:
    """Returns the kinds of finding in a report that harm training or make the scores untrue."""
    meant = "cut_words" if report["cuts_are_meant"] else None
    return [kind for kind in _HARMFUL if report[kind] and kind != meant]


def of_check(report: dict[str, Any]) -> str:
    """Gives the first few findings of each kind."""

    def counts(title: str, by_name: dict[str, int]) -> str:
        parts = capped([f"{brief(name, 60)} {count:,}" for name, count in by_name.items()], _SHOWN)
        return listing(title, [", ".join(parts)] if parts else [])

    def quoted(item: dict[str, Any], places: Iterable[str], between: str = ", ") -> str:
        return f'"{brief(item["utterance"], 60)}": {between.join(capped([*places], _PLACES))}'

    def noted(item: dict[str, str]) -> str:
        return f"{item['what']} ({item['origin']})"

    kinds: dict[str, tuple[str, Callable[[Any], str]]] = {
        "skipped": ("Skipped rows", str),
        "too_long": ("Rows too long to train on, which --skip-invalid skips", noted),
        "cut_words": ("Slots that cut a word, as UTF-16 offsets do after an emoji", noted),
        "suspect_labels": (
            "Intents that are probably wrong",
            lambda s: (
                f"{quoted(s, [s['origin']])}: {brief(s['intent'], 60)}, but it looks like "
                f"{brief(s['suggested'], 60)} ({s['confidence']:.0%})"
            ),
        ),
        "conflicts": (
            "Utterances with conflicting labels",
            lambda c: quoted(
                c, (f"{brief(t['tree'], 200)} ({t['origin']})" for t in c["trees"]), " or "
            ),
        ),
        "similar_labels": (
            "Labels that differ only in case or spacing",
            lambda group: ", ".join(
                capped([f"{brief(g['label'], 60)} ({g['count']:,}, {g['origin']})" for g in group])
            ),
        ),
        "shared_between_splits": (
            "Utterances shared between splits",
            lambda s: quoted(s, (f"{split} ({at})" for split, at in s["splits"].items())),
        ),
        "rare_intents": (
            f"Rare intents, with under {RARE} different utterances to train on",
            lambda r: f"{brief(r['intent'], 60)}: {r['utterances']} ({r['origin']})",
        ),
        "unmarked_entities": (
            "Entities that Rasa's pipeline finds without examples; mark some, or they are lost",
            noted,
        ),
        "not_in_domain": ("Labels that Rasa's domain lacks; correct them, or list them", noted),
        "duplicates": ("Utterances with duplicate rows", lambda d: quoted(d, d["origins"])),
        "not_used": ("Not used", noted),
        "not_read": ("Not read", noted),
        "kept_as_text": ("Kept as text", noted),
    }
    splits = {"without a split" if s == "none" else s: n for s, n in report["splits"].items()}
    summary = [
        counts(f"Rows: {report['rows']:,}", splits),
        counts(f"Intents: {len(report['intents']):,}", report["intents"]),
        counts(f"Slots: {len(report['slots']):,}", report["slots"]),
    ]
    if nested := report.get("nested_intents"):
        summary.append(counts(f"Intents inside slots: {len(nested):,}", nested))
    if any(report["lexicon"].values()):
        summary.append(counts("Besides the rows:", report["lexicon"]))
    findings = [
        listing(f"{title}: {len(report[key]):,}", [*map(line, report[key])], _SHOWN)
        for key, (title, line) in kinds.items()
        if report.get(key)
    ]
    if report.get("suspect_labels") == []:
        summary.append("No intent looks wrong.")
    return "\n\n".join(["\n".join(summary), *(findings or ["Nothing to report."])])
