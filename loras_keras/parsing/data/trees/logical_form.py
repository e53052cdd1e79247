"""Logical forms, such as Overnight's: lists of atoms in round brackets."""

import re
from dataclasses import dataclass

from loras_keras.errors import InputError
from loras_keras.parsing.data.trees.tree import MAX_DEPTH, Tree

_ATOM = re.compile(r'[()]|"(?:[^"\\]|\\.)*+"|[^\s()]+')
_SEMPRE = "edu.stanford.nlp.sempre.overnight.SimpleWorld."


@dataclass(frozen=True, slots=True)
class LogicalForm(Tree):
    """A tree without an intent or slots. Its `label` is its text, with single spaces."""

    @property
    def name(self) -> str:
        return ""

    def __str__(self) -> str:
        return self.label


def atoms_of(text: str) -> list[str]:
    return _ATOM.findall(text)


def parse_form(text: str) -> LogicalForm:
    """Reads a logical form, and gives one spelling to what the copies of Overnight spell apart.

    They write `SW.` or SEMPRE's whole class name, and `! type` or `!type`.
    """
    atoms: list[str] = []
    depth = 0
    for atom in atoms_of(text):
        if depth == 0 and (atoms or atom != "("):
            place = "follows the form's closing bracket" if atoms else "is not a form's `(`"
            raise InputError(f"{atom[:40]!r} {place}")
        depth += (atom == "(") - (atom == ")")
        if depth > MAX_DEPTH:
            raise InputError(f"the form is nested more than {MAX_DEPTH} levels deep")
        if atoms[-2:] == ["string", "!"] and atom not in ("(", ")"):
            atoms[-1] += atom
        else:
            atoms.append(atom.replace(_SEMPRE, "SW."))
    if depth or not atoms:
        raise InputError("unbalanced brackets: the form is never closed")
    return LogicalForm(" ".join(atoms))
