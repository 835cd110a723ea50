"""Copies into an unpacked, repaired wheel the licences of all the libraries that it holds."""

import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

# Their headers are compiled in.
INLINE = [
    "libcli11-dev",
    "libeigen3-dev",
    "libfast-float-dev",
    "libvkfft-dev",
    "nlohmann-json3-dev",
]


def package_of(library: Path) -> str:
    """The Debian package of a library, to whose name auditwheel has added a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    return subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True).split(":")[0]


def main(tree: Path) -> None:
    (information,) = tree.glob("*.dist-info")
    folder = information / "licenses" / "libraries"
    folder.mkdir()
    libraries = [path for path in (tree / "piazzi.libs").iterdir() if "libjbig" not in path.name]
    packages = sorted({*INLINE, *map(package_of, libraries)})
    for package in packages:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(text)
        for name in re.findall(r"common-licenses/([\w.-]*\w)", text):
            if (full_text := Path("/usr/share/common-licenses", name)).exists():
                shutil.copy(full_text, folder)
    for file in metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            (folder / "nanobind.txt").write_text(file.read_text())

    form = "--showformat=${Package}: ${source:Package} ${source:Version}\n"
    sources = subprocess.check_output(["dpkg-query", "--show", form, *packages], text=True)
    heading = "The libraries are the build machine's, from these source packages:\n\n"
    (folder / "SOURCES.txt").write_text(heading + sources)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
