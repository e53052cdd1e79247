"""Finds which column of a table, or which key of a JSON object, plays which role."""

import re
from collections.abc import Collection, Mapping, Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, capped

# The usual names of each role, in their normalised form. An earlier name wins over a later one.
_NAMES = {
    "utterance": "utterance text utt utterances sentence query question example examples phrase "
    "trainingphrase trainingphrases usersays userinput message input seqin",
    "tree": "tree semanticparse seqlogical",
    "intent": "intent intentname intentlabel intents labeltext label category class",
    "annotated": "annotutt annotated annotatedutterance annotatedtext",
    "spans": "spans entities slots",
    "tags": "tags slotlabels slottags biotags bio iobtags iob nertags seqout labels",
    "tokens": "tokens words",
    "split": "split partition",
}
_USUAL = {role: names.split() for role, names in _NAMES.items()}
_ALL_USUAL = {name for names in _USUAL.values() for name in names}
_ANNOTATED = re.compile(r"^annotated|annotat(?:ed|ions?)$")
_SLOT_ROLES = ("spans", "tags", "annotated")  # only the first that a table has is used

Roles = dict[str, int]


def normalised(name: str) -> str:
    """Returns a column's name in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold() or name.strip()


def checked_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    """Validates the user's names for roles. An empty name says that no column has the role."""
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must map a role to a column's name, got {columns!r:.40}")
    for role, name in (columns or {}).items():
        if str(role).strip().lower() not in _USUAL:
            raise InputError(f"unknown column role {role!r}; use one of {', '.join(_USUAL)}")
        if not isinstance(name, str):
            raise InputError(f"the name of the {role} column must be text, got {name!r}")
    return {role.strip().lower(): name.strip() for role, name in (columns or {}).items()}


def find_roles(names: Sequence[str], columns: Mapping[str, str], in_json: bool = False) -> Roles:
    """Returns the index in `names` of each role that will be used."""
    names = [normalised(name) for name in names]
    named_by_user = {
        role: names.index(normalised(name))
        for role, name in columns.items()
        if name and normalised(name) in names
    }
    unclaimed = set(names) - {names[index] for index in named_by_user.values()}
    roles = dict(named_by_user)
    for role, usual_names in _USUAL.items():
        name = next((name for name in usual_names if name in unclaimed), None)
        if name and role not in named_by_user and columns.get(role) != "":
            roles[role] = names.index(name)

    other_labels = named_by_user.keys() & {"intent", "tags", "annotated"}
    if "tree" in named_by_user or ("tree" in roles and not other_labels):
        # Beside a tree, other columns count only under our own names.
        our_keys = {"split", "spans"} if in_json else {"split"}
        used = {"utterance", "tree", *(named_by_user.keys() & {"split", "spans"})}
        used |= {role for role in our_keys & roles.keys() if names[roles[role]] == role}
    else:
        slots = [
            role for source in (named_by_user, roles) for role in _SLOT_ROLES if role in source
        ][:1]
        used = {"utterance", "intent", "split", *slots}
        if slots == ["tags"]:
            used.add("tokens")
    return {role: index for role, index in roles.items() if role in used}


def has_utterance(roles: Collection[str]) -> bool:
    return any(role in roles for role in ("utterance", "annotated", "tokens"))


def is_complete(roles: Collection[str], labelled: bool) -> bool:
    return has_utterance(roles) and ("tree" in roles or "intent" in roles or not labelled)


def is_usual_name(cell: str) -> bool:
    return normalised(cell[:40]) in _ALL_USUAL


def check_one_text(names: Sequence[str], columns: Mapping[str, str], place: str = "") -> None:
    """Asks where several columns could be the text: by their names, or by an annotated twin."""
    keys, roles = [normalised(name) for name in names], find_roles(names, columns)
    if "utterance" in columns or "utterance" not in roles or "utterance" in keys:
        return
    twins = {_ANNOTATED.sub("", key) for key in keys if _ANNOTATED.search(key)}
    rivals = [
        name.strip()
        for index, (name, key) in enumerate(zip(names, keys, strict=True))
        if key
        and (key in _USUAL["utterance"] or key in twins)
        and (index == roles["utterance"] or index not in roles.values())
    ]
    if len(set(map(normalised, rivals))) > 1:
        marked = ", and its marked form with --column annotated=NAME" if twins else ""
        raise InputError(
            f"{place}the text could be in {' or '.join(map(repr, rivals))}; name it with --column "
            f"utterance=NAME{marked}"
        )


def lacking(names: Sequence[str], kind: str, collector: Collector) -> str:
    """Says which `kind` of name an example needs, and which names there are."""
    columns, needed = collector.columns, []
    roles = find_roles(names, columns)
    if not has_utterance(roles):
        needed.append(f"{kind} `{columns.get('utterance') or 'utterance'}`")
    if collector.labelled and not roles.keys() & {"intent", "tree"}:
        needed.append(
            f"{kind} `{columns.get('intent') or columns.get('tree') or 'intent` or `tree'}`"
        )
    shown = capped([f"{name.strip()[:30]!r}" for name in names if name.strip()], 6)
    return f"{' and '.join(needed) or kind}, only {', '.join(shown) or 'blanks'}"
