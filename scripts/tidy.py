"""Runs clang-tidy on the named C++ files, and remembers which were clean.

A source is checked again when its text, a project header that it includes, its flags or the checks
change. A header is checked through a source that includes it. CUDA files are left to nvcc.

Most of clang-tidy's time goes on the libraries' headers, so sources are checked in batches, each
as one translation unit.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CONFIG = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "piazzi" / "tidy"
# Earlier versions also walk through system headers, which takes several times as long.
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
BATCH_SIZE = 12

INCLUDE = re.compile(r'^#include ["<](.+)[">]', re.MULTILINE)
# The name that an unindented line declares: in our style, one at namespace scope.
DECLARATION = re.compile(
    r"^(?!namespace|template|TEST|INSTANTIATE|PIAZZI)"
    r"(?:(?:struct|class|enum class|enum|using|#define) (\w+)(?![\w:])"
    r"|\w[^=({\n]*[ *&](\w+)(?:\(| =|\[|\{|;))",
    re.MULTILINE,
)


@cache
def project_includes(path: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = INCLUDE.findall(path.read_text())
    candidates = ((folder / name).resolve() for name in names for folder in (path.parent, *folders))
    return [header for header in candidates if ROOT in header.parents and header.is_file()]


@dataclass
class Source:
    path: Path
    flags: list[str]

    def inputs(self) -> list[Path]:
        """The source, and the project's headers that it includes."""
        folders = tuple(Path(flag[2:]) for flag in self.flags if flag.startswith("-I"))
        found = [self.path]
        for path in found:
            found += [header for header in project_includes(path, folders) if header not in found]
        return found

    def stamp(self) -> Path:
        digest = hashlib.sha256(" ".join([CLANG_TIDY, *self.flags]).replace(str(ROOT), "").encode())
        for path in [CONFIG, *self.inputs()]:
            digest.update(path.read_bytes())
        return CACHE / digest.hexdigest()

    def names(self) -> set[str]:
        return {kind or other for kind, other in DECLARATION.findall(self.path.read_text())}


def configured_sources() -> dict[Path, Source]:
    """All that build/ compiles, less what it generates, with the flags that affect parsing."""
    database = BUILD / "compile_commands.json"
    if not database.exists():
        sys.exit("run scripts/build first")
    sources = {}
    for entry in json.loads(database.read_text()):
        path = Path(entry["file"]).resolve()
        if path.suffix == ".cc" and BUILD not in path.parents and path.exists():
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            flags = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-m"))]
            sources[path] = Source(path, flags)
    return sources


def select(wanted: set[Path], sources: dict[Path, Source]) -> list[Source]:
    chosen = [sources[path] for path in sorted(wanted & sources.keys())]
    headers = {path for path in wanted if path.suffix == ".h"}
    headers.difference_update(*(source.inputs() for source in chosen))
    for source in sources.values():
        if not headers.isdisjoint(source.inputs()):
            chosen.append(source)
            headers.difference_update(source.inputs())
    return chosen


def make_batches(sources: list[Source]) -> list[list[Source]]:
    """Groups sources that have the same flags, and declare no name twice."""
    batches: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = source.names()
        for batch, taken in batches:
            if len(batch) < BATCH_SIZE and batch[0].flags == source.flags and not names & taken:
                batch.append(source)
                taken |= names
                break
        else:
            batches.append(([source], names))
    return sorted((batch for batch, _ in batches), key=len, reverse=True)


def check(batch: list[Source]) -> None:
    """Stamps the sources that are clean, and prints what is wrong with the others."""
    stamps = [source.stamp() for source in batch]
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        unit.writelines(f'#include "{source.path}"\n' for source in batch)
        unit.flush()
        tidy = [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", unit.name]
        command = [*tidy, "--", *batch[0].flags, "-std=gnu++17", "-w"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        for stamp in stamps:
            stamp.touch()
    elif len(batch) == 1:
        print(result.stdout or result.stderr, flush=True)
    else:
        # The fault may be the batch's, so those that the messages name are checked alone.
        blamed = [source for source in batch if str(source.path) in result.stdout] or batch
        for source in blamed:
            check([source])
        if others := [source for source in batch if source not in blamed]:
            check(others)


def main() -> int:
    sources = select({Path(name).resolve() for name in sys.argv[1:]}, configured_sources())
    batches = make_batches([source for source in sources if not source.stamp().exists()])
    CACHE.mkdir(parents=True, exist_ok=True)
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(check, batches))
    clean = sum(source.stamp().exists() for source in sources)
    print(f"clang-tidy: {clean} of {len(sources)} sources are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
