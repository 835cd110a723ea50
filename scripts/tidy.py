"""Runs clang-tidy on the named C++ files, and remembers which were clean.

A source is checked again when its text, a project header that it includes, its flags or the checks
change. A header is checked through a source that includes it. CUDA files are left to nvcc.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "piazzi" / "tidy"
# The compiler has already warned, and clang does not know all of its flags.
CLANG_FLAGS = ["-std=gnu++17", "-w", "-Wno-error"]


@dataclass
class Source:
    path: Path
    flags: list[str]
    inputs: list[Path]  # The source, and the project's headers that it includes.

    def key(self, tool: bytes) -> str:
        digest = hashlib.sha256(tool + " ".join(self.flags).replace(str(ROOT), "").encode())
        for path in self.inputs:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def compile_commands() -> dict[Path, list[str]]:
    """The compiler and its flags for each source, leaving out the generated ones."""
    database = BUILD / "compile_commands.json"
    if not database.exists():
        sys.exit("run scripts/build first")
    commands = {}
    for entry in json.loads(database.read_text()):
        path = Path(entry["file"]).resolve()
        if path.suffix == ".cc" and BUILD not in path.parents and path.exists():
            words = shlex.split(entry["command"])
            commands[path] = words[: words.index("-o")]
    return commands


def scan(path: Path, command: list[str]) -> Source:
    rule = subprocess.check_output([*command, "-MM", str(path)], text=True)
    names = shlex.split(rule.replace("\\\n", " "))[1:]
    return Source(path, command[1:], [Path(name).resolve() for name in names])


def check(source: Source, tool: bytes) -> bool:
    stamp = CACHE / source.key(tool)
    if stamp.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", str(source.path), "--", *source.flags, *CLANG_FLAGS],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    wanted = {Path(name).resolve() for name in sys.argv[1:]}
    commands = compile_commands()
    tool = subprocess.check_output(["clang-tidy", "--version"]).splitlines()[0]
    tool += (ROOT / ".clang-tidy").read_bytes()
    CACHE.mkdir(parents=True, exist_ok=True)

    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        paths = sorted(wanted & commands.keys())
        sources = list(pool.map(scan, paths, [commands[path] for path in paths]))
        headers = {path for path in wanted if path.suffix == ".h"}
        headers.difference_update(*(source.inputs for source in sources))
        for path in sorted(commands.keys() - wanted):
            if any(header.name + '"' in path.read_text() for header in headers):
                sources.append(scan(path, commands[path]))
                headers.difference_update(sources[-1].inputs)
        clean = list(pool.map(lambda source: check(source, tool), sources))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} sources are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
