"""Sphinx's settings for scripts/docs, and the steps that gather the site's sources."""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.util import logging

import piazzi

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/docs"
LINK = re.compile(r'(?:\]\(|<img src=")(?!\w+:)([^)#"\s]+)')

sys.path.insert(0, str(Path(__file__).parent))
import comments  # noqa: E402
import reference  # noqa: E402

project = "Piazzi"
release = piazzi.__version__
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc"]
default_role = "literal"
highlight_language = "text"
smartquotes = False
maximum_signature_line_length = 100
toc_object_entries = False  # They would double the time of a build.

myst_heading_anchors = 6
myst_enable_extensions = ["html_image"]

breathe_projects = {project: str(BUILD / "xml")}
breathe_default_project = project
breathe_default_members = ("members", "undoc-members")
breathe_show_include = False
suppress_warnings = ["duplicate_declaration.cpp"]  # Every header opens the same namespace.

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "show-inheritance": True,
    "special-members": "__call__",
}

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


def _copy_page(page: Path, source: Path) -> None:
    """Copies a page with the files that it links to. A link to a folder leads to a list of it."""

    def follow(link: re.Match[str]) -> str:
        target = (page.parent / link[1]).resolve()
        if not target.exists() or not target.is_relative_to(ROOT):
            return link[0]  # Sphinx reports it.
        if target == ROOT / "README.md":
            return link[0].replace("README", "index")
        copy = source / target.relative_to(ROOT)
        if target.is_dir():
            copy.mkdir(parents=True, exist_ok=True)
            files = sorted(path for path in target.iterdir() if path.is_file())
            items = "".join(f"- [{path.name}]({path.name})\n" for path in files)
            title = f"---\norphan: true\n---\n# {target.relative_to(ROOT)}"
            (copy / "index.md").write_text(f"{title}\n\n{items}")
            for path in files:
                if path.suffix != ".md":
                    shutil.copyfile(path, copy / path.name)
            return link[0] + "/index.md"
        if target.suffix != ".md":
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(target, copy)
        return link[0]

    staged = source / page.relative_to(ROOT)
    staged.parent.mkdir(parents=True, exist_ok=True)
    staged.write_text(LINK.sub(follow, page.read_text()))


def _contents(caption: str, pages: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""])


def _gather(app: Sphinx) -> None:
    source = Path(app.srcdir)
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("data/*.md")]
    for page in pages:
        _copy_page(page, source)

    modules = list(reference.public_modules(piazzi))
    reference.parse_headers(ROOT / "include", BUILD)
    reference.write_header_pages(ROOT / "include", source / "reference")
    reference.write_module_pages(modules, source / "reference")
    missing = list(reference.undocumented_in_headers(BUILD / "xml"))
    missing += [name for module in modules for name in reference.undocumented_in_module(module)]
    for name in sorted(set(missing)):
        logging.getLogger(__name__).warning("undocumented: %s", name)

    # The README is the first page. The others follow in the order of its table of them.
    readme = (source / "README.md").read_text()
    (source / "README.md").unlink()
    names = sorted({str(page.relative_to(ROOT)) for page in pages} - {"README.md"})
    listed = [name for name in LINK.findall(readme.partition("## Manual")[2]) if name in names]
    ordered = list(dict.fromkeys(listed + names))
    benchmarks = [name for name in ordered if name.startswith("docs/benchmarks")]
    (source / "index.md").write_text(
        readme
        + _contents("Manual", [name for name in ordered if name not in benchmarks])
        + _contents("Reference", ["reference/cpp", "reference/python"])
        + _contents("Benchmarks", benchmarks)
    )


def _docstring(app: Sphinx, kind: str, name: str, value: Any, options: Any, lines: Any) -> None:
    if kind == "attribute":
        lines[:] = reference.field_comment(name)
    lines[:] = comments.markup(lines)


def _signature(app: Sphinx, kind: str, name: str, value: Any, *others: Any) -> Any:
    """Only the package makes results, so their constructors are left out."""
    is_result = kind == "class" and issubclass(value, piazzi.Result)
    return ("", None) if is_result and not issubclass(value, dict) else None


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _gather)
    app.connect("autodoc-process-docstring", _docstring)
    app.connect("autodoc-process-signature", _signature)
