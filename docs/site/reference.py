"""Makes a page for each public header and Python module, and finds names that lack a comment."""

import importlib
import inspect
import pkgutil
import re
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from xml.etree.ElementTree import Element, parse

import comments


def public_headers(include: Path) -> list[Path]:
    """The headers outside the `internal` folders, by the paths that they are included with."""
    headers = (path.relative_to(include) for path in sorted(include.rglob("*.h")))
    return [header for header in headers if "internal" not in header.parts]


def parse_headers(include: Path, build: Path) -> None:
    """Has Doxygen describe the public headers in the folder `xml` of `build`."""
    for header in public_headers(include):
        filtered = build / "include" / header
        filtered.parent.mkdir(parents=True, exist_ok=True)
        filtered.write_text(comments.convert((include / header).read_text()))
    subprocess.run(["doxygen", Path(__file__).with_name("Doxyfile")], cwd=build, check=True)

    # Breathe looks for a header by its name in the index, where Doxygen leaves out the folder.
    index = parse(build / "xml/index.xml")
    for entry in index.findall("compound[@kind='file']"):
        compound = parse(build / f"xml/{entry.attrib['refid']}.xml").findall("compounddef")[0]
        entry.findall("name")[0].text = _header(compound)
    index.write(build / "xml/index.xml")


def _comment(element: Element) -> str:
    parts = element.findall("briefdescription") + element.findall("detaileddescription")
    return "".join(text for part in parts for text in part.itertext()).replace("\\", "").strip()


def _header(element: Element) -> str:
    return element.findall("location")[0].attrib["file"]


def _needs_comment(member: Element, owner: str) -> bool:
    name, kind = member.findtext("name", ""), member.get("kind")
    special = re.match(r"operator\b|~", name) or name == owner.rpartition("::")[2]
    overrides = member.find("reimplements") is not None
    wanted = kind in ("function", "enum", "define") and member.get("prot") == "public"
    return wanted and not special and not overrides


def undocumented_in_headers(xml: Path) -> Iterator[str]:
    """The headers, classes, functions, enumerations and macros that have no comment.

    Overloads may share one, and a method may be described, as `Name(`, in that of its header.
    Constructors, operators and overrides need none.
    """
    compounds = [
        compound
        for file in sorted(xml.glob("*.xml"))
        for compound in parse(file).findall("compounddef")
        if compound.get("kind") != "dir" and compound.get("prot", "public") == "public"
    ]
    headers = {_header(c): _comment(c) for c in compounds if c.get("kind") == "file"}
    for compound in compounds:
        owner = compound.findtext("compoundname", "")
        if compound.get("kind") != "namespace" and not _comment(compound):
            yield f"{_header(compound)}: {owner}"
        members = [m for m in compound.iter("memberdef") if _needs_comment(m, owner)]
        documented = {(_header(m), m.findtext("name")) for m in members if _comment(m)}
        is_class = compound.get("kind") in ("class", "struct")
        for member in members:
            header, name = _header(member), member.findtext("name")
            described = is_class and re.search(rf"\b{name}\(", headers[header])
            if (header, name) not in documented and not described:
                yield f"{header}: {name} in {owner}"


def public_modules(package: ModuleType) -> Iterator[ModuleType]:
    """The package and all below it whose name does not begin with an underscore."""
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def _exports(module: ModuleType) -> dict[str, object]:
    values = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
    return {name: value for name, value in values.items() if callable(value)}


def undocumented_in_module(module: ModuleType) -> Iterator[str]:
    """The module, and its classes, functions, methods and properties, if they have no docstring."""
    if not module.__doc__ or not hasattr(module, "__all__"):
        yield f"{module.__name__} (a module needs a docstring and __all__)"
    package = module.__name__.partition(".")[0]
    for name, value in _exports(module).items():
        # A data class without a docstring is given its signature for one.
        if not value.__doc__ or value.__doc__.startswith(f"{name}("):
            yield f"{module.__name__}.{name}"
        bases = [b for b in getattr(value, "__mro__", ()) if b.__module__.startswith(package)]
        for key, member in (item for base in bases for item in vars(base).items()):
            is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
            if is_code and not key.startswith("_") and not inspect.getdoc(getattr(value, key)):
                yield f"{module.__name__}.{name}.{key}"


def field_comment(path: str) -> list[str]:
    """The comment behind the declaration of a class's attribute, given by its dotted path."""
    owner, _, field = path.rpartition(".")
    try:
        source = inspect.getsource(pkgutil.resolve_name(owner))
    except (OSError, TypeError):  # The class is compiled.
        return []
    return re.findall(rf"^ +(?:self\.)?{field}\b[^#\n]*  # (?!type:|noqa)(.*)", source, re.M)[:1]


def _page(path: Path, title: str, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{title}\n{'=' * len(title)}\n\n{body}\n")


def _contents(caption: str, entries: list[str]) -> str:
    lines = "".join(f"   {entry}\n" for entry in entries)
    return f".. toctree::\n   :maxdepth: 1\n   :caption: {caption}\n\n{lines}\n"


def write_header_pages(include: Path, target: Path) -> None:
    """Writes cpp.rst, and below it a page for each public header."""
    folders: dict[str, list[str]] = {}
    for header in public_headers(include):
        page, title = f"cpp/{header.with_suffix('')}", str(Path(*header.parts[1:]))
        folders.setdefault(str(header.parent), []).append(page)
        body = f".. code-block:: cpp\n\n   #include <{header}>\n\n.. doxygenfile:: {header}"
        _page(target / f"{page}.rst", title, body)
    body = "".join(_contents(folder, pages) for folder, pages in folders.items())
    _page(target / "cpp.rst", "C++ reference", body)


def write_module_pages(modules: list[ModuleType], target: Path) -> None:
    """Writes python.rst, and below it a page for each module."""
    # What several modules export is described in the last, and the others refer to it.
    homes = {id(v): f"{m.__name__}.{name}" for m in modules for name, v in _exports(m).items()}
    for module in modules:
        title = module.__name__
        paths = {name: homes[id(value)] for name, value in _exports(module).items()}
        shared = {name: path for name, path in paths.items() if path != f"{title}.{name}"}
        body = f".. automodule:: {title}"
        if shared:
            links = ", ".join(f":py:obj:`{path}`" for path in shared.values())
            body += f"\n   :exclude-members: {', '.join(shared)}\n\nIt also exports {links}."
        _page(target / "python" / f"{title}.rst", title, body)
    pages = [f"python/{module.__name__}" for module in modules]
    _page(target / "python.rst", "Python reference", _contents("Modules", pages))
