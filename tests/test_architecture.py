"""The code keeps to what docs/architecture.md says of it."""

import ast
import re

import pytest

from tests.helpers import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
PACKAGE = ROOT / "loras_keras"
SECTIONS = {"loras_keras": "The library", "loras_keras.parsing": "The parser"}


def levels(package):
    section = PAGE.split(f"## {SECTIONS[package]}\n")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", section)
    return {name: level for level, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def parts(package):
    paths = ROOT.joinpath(*package.split(".")).iterdir()
    return {path.stem: path for path in paths if not path.name.startswith(("_", ".", "py."))}


def nodes(path):
    for file in path.rglob("*.py") if path.is_dir() else [path]:
        yield from ((file, node) for node in ast.walk(ast.parse(file.read_text("utf-8"))))


def imports(path):
    for file, node in nodes(path):
        if isinstance(node, ast.Import):
            yield from ((file, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file}: a relative import"
            yield from ((file, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("package", SECTIONS)
def test_the_page_lists_every_part_and_imports_point_down(package):
    level = levels(package)
    assert level.keys() == parts(package).keys()
    for part, path in parts(package).items():
        for file, name in imports(path):
            other = name.removeprefix(f"{package}.").split(".")[0]
            if name.startswith(f"{package}.") and other in level:
                assert level[other] >= level[part], f"{file} imports {name}"


@pytest.mark.parametrize("part", ["data", "settings", "parse"])
def test_the_data_and_the_settings_need_no_keras(part):
    for file, name in imports(parts("loras_keras.parsing")[part]):
        assert name.split(".")[0] not in ("keras", "keras_nlp", "tensorflow"), f"{file}: {name}"


def test_every_path_on_the_page_exists():
    for path in re.findall(r"`((?:\w+/)+[\w.]*)`", PAGE):
        assert any((base / path).exists() for base in (ROOT, PACKAGE, PACKAGE / "parsing")), path


def test_only_one_file_uses_private_names_of_keras_and_tensorflow():
    private = r"(keras(_nlp|_hub)?\.src|tensorflow\.python)\b"
    users = {file.name for file, name in imports(PACKAGE) if re.match(private, name)}
    assert users == {"private_api.py"}


def test_the_parser_reads_private_attributes_only_of_self():
    documented = {"_replace", "_asdict", "_fields", "_exit"}  # of named tuples, and of `os`
    for file, node in nodes(PACKAGE / "parsing"):
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
            is_own = ast.unparse(node.value) in ("self", "cls", "super()")
            assert is_own or node.attr in documented, f"{file}:{node.lineno}"
