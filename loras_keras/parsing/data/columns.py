"""Finds which column of a table, or which key of a JSON object, plays which role."""

import re
from collections.abc import Collection, Mapping, Sequence

from loras_keras.errors import InputError

# The usual names of each role, the surest first, without letter case, spaces and punctuation.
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
_SLOT_ROLES = ("spans", "tags", "annotated")  # the first that is there is used

Roles = dict[str, int]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name.strip()


def checked(columns: Mapping[str, str] | None) -> dict[str, str]:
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
    names = [plain(name) for name in names]
    given = {
        role: names.index(plain(name))
        for role, name in columns.items()
        if name and plain(name) in names
    }
    free = set(names) - {names[index] for index in given.values()}
    roles = dict(given)
    for role, usual in _USUAL.items():
        name = next((name for name in usual if name in free), None)
        if name and role not in given and columns.get(role) != "":
            roles[role] = names.index(name)

    other_labels = given.keys() & {"intent", "tags", "annotated"}
    if "tree" in given or ("tree" in roles and not other_labels):
        # Beside a tree, other columns count only under our own names.
        own = {"split", "spans"} if in_json else {"split"}
        used = {"utterance", "tree", *(given.keys() & {"split", "spans"})}
        used |= {role for role in own & roles.keys() if names[roles[role]] == role}
    else:
        slots = [role for source in (given, roles) for role in _SLOT_ROLES if role in source][:1]
        used = {"utterance", "intent", "split", *slots, *["tokens"] * (slots == ["tags"])}
    return {role: index for role, index in roles.items() if role in used}


def has_utterance(roles: Collection[str]) -> bool:
    return any(role in roles for role in ("utterance", "annotated", "tokens"))


def is_complete(roles: Collection[str], labelled: bool) -> bool:
    return has_utterance(roles) and ("tree" in roles or "intent" in roles or not labelled)
