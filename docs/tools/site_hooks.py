"""MkDocs hooks that make a site of pages which are written to be read as plain Markdown.

The README becomes the first page, files that pages link to outside docs/ join the site, and each
row of a table in docs/api/ gets the docstrings that it names.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
_AT_THE_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r"(?ms)^```.*?^```|`[^`\n]+`|\]\((?!https?:)(?P<path>[^)#]+)")
_API_ROW = re.compile(r"(?m)^\| `lk\.([\w.]+)` \|(.*)")
_METHOD = re.compile(r"`\.(\w+)\(\)`")
_DOCSTRING = """
::: loras_keras.{name}
    options:
      heading: lk.{name}
      toc_label: {short_name}
      members: {methods}
"""


def on_files(files: Files, config: Any) -> Files:
    def joined(path: str) -> str:
        """Returns the place in the site of a path in the repository, and adds it if need be."""
        if path.startswith("docs/"):
            return path.removeprefix("docs/")
        if path in _AT_THE_ROOT:
            return _AT_THE_ROOT[path]
        source = ROOT / path
        place = f"repository/{path}" + ("" if source.suffix in (".png", ".md") else ".md")
        if source.is_file() and place not in files.src_uris:
            files.append(page := File.generated(config, place, content=_shown(source)))
            if source.suffix == ".md":
                page.content_string = relinked(path, place)
        return place

    def relinked(source: str, place: str) -> str:
        def relink(link: re.Match[str]) -> str:
            if not link["path"]:  # code, in which brackets are no link
                return link[0]
            target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link["path"]))
            return "](" + posixpath.relpath(joined(target), posixpath.dirname(place) or ".")

        return _LINK.sub(relink, (ROOT / source).read_text("utf-8"))

    for page in files.documentation_pages():
        page.content_string = relinked(f"docs/{page.src_uri}", page.src_uri)
    for source, place in _AT_THE_ROOT.items():
        files.append(File.generated(config, place, content=relinked(source, place)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if not page.file.src_uri.startswith("api/"):
        return markdown
    docstrings = [
        _DOCSTRING.format(name=name, short_name=name.split(".")[-1], methods=_METHOD.findall(row))
        for name, row in _API_ROW.findall(markdown)
    ]
    return _API_ROW.sub(r"| [`lk.\1`][loras_keras.\1] |\2", markdown) + "".join(docstrings)


def _shown(source: Path) -> str | bytes:
    if source.suffix == ".png":
        return source.read_bytes()
    title, language = source.relative_to(ROOT).as_posix(), source.suffix.lstrip(".")
    return f"# {title}\n\n`````{language}\n{source.read_text('utf-8')}`````\n"
