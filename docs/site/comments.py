"""Turns the headers' plain `//` comments, and docstrings, into the markup of the reference.

Both are plain text. Indented lines are shown as they are, "- " begins an item of a list,
`backticks` mark code, and the name of a page becomes a link. A comment that begins with "Internal."
hides the declarations up to the next empty line, and "The rest is internal" the rest of its class.
"""

import itertools
import re
import textwrap

COMMENT = re.compile(r"(?:^ *//.*\n)+|^(?P<code>.*\S)  +// (?P<remark>.*)", re.MULTILINE)
HIDDEN = (
    r"^ *// Internal\..*\n(?:(?!\}).+\n)*",
    r"^( *)  // The rest is internal.*\n(?:(?!\1\}).*\n)*",
    r"^(?: *//.*\n)*#define (\w+)(?:.*\\\n)*.*\n(?=(?s:.*)#undef \1\b)",
    r"^ *PIAZZI_\w+\(.*\)\n",
    r"(?s)^namespace ((?:piazzi::)?internal|Eigen) \{\n(?:(?!^namespace ).)*?"
    r"^\}  // namespace \1\n",
)


def _prose(text: str) -> str:
    parts = re.split(r"(`[^`]+`|\bdocs/[\w/]+\.md\b)", text)
    for index, part in enumerate(parts):
        if index % 2 == 0:
            parts[index] = re.sub(r"([^\w\s]|_)", r"\\\1", part)
        elif part.startswith("`"):
            parts[index] = rf"\ `{part}`\ "
        else:
            parts[index] = rf"\ :doc:`/{part.removesuffix('.md')}`\ "
    return "".join(parts)


def markup(lines: list[str]) -> list[str]:
    """The reStructuredText for lines of plain text."""
    result = []
    for paragraph in re.split(r"\n\s*\n", "\n".join(lines)):
        text, *items = re.split(r"^ *- (?=\S)", paragraph, flags=re.MULTILINE)
        for indented, run in itertools.groupby(text.splitlines(), lambda line: line[:1] == " "):
            if indented:
                code = textwrap.indent(textwrap.dedent("\n".join(run)), "  ")
                result += ["::", "", *code.splitlines(), ""]
            else:
                result += [_prose(" ".join(run)), ""]
        for item in items:
            result += ["- " + _prose(" ".join(item.split())), ""]
    return result


def _documentation(command: str, lines: list[str]) -> str:
    text = "\n".join(markup(lines))
    return f"/**{command} \\verbatim embed:rst\n{text}\n\\endverbatim */"


def _comment(match: re.Match[str]) -> str:
    if code := match["code"]:
        declares = code.endswith((";", ","))
        return f"{code} {_documentation('<', [match['remark']])}" if declares else code
    lines = [line.lstrip()[3:] for line in match[0].splitlines()]
    if match.start() == 0:
        return _documentation(" \\file\n", lines) + "\n"
    if match.string.startswith("\n", match.end()) or lines[0].startswith("NOLINT"):
        return ""
    return _documentation("", lines) + "\n"


def convert(header: str) -> str:
    """A header as Doxygen is to see it."""
    header = header.replace("inline namespace PIAZZI_ISA {", 'extern "C++" {')
    for pattern in HIDDEN:
        header = re.sub(pattern, "", header, flags=re.MULTILINE)
    return COMMENT.sub(_comment, header)
