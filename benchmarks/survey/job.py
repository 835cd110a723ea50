"""What the jobs of the survey have in common."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

BENCHMARKS = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("PIAZZI_BUILD", BENCHMARKS.parent / "build")).resolve()
PIAZZI = BUILD / "bin" / "piazzi"
CORES = len(os.sched_getaffinity(0))

Call = Callable[[], Any]
Method = TypeVar("Method", bound=Callable[..., Call])


class Contender(NamedTuple):
    label: str
    kind: str  # "ours", "peer", or "floor" for work that the job cannot do without.


def _marks(kind: str) -> Callable[[str], Callable[[Method], Method]]:
    def named(label: str) -> Callable[[Method], Method]:
        def mark(method: Method) -> Method:
            vars(method)["contender"] = Contender(label, kind)
            return method

        return mark

    return named


ours, peer, floor = map(_marks, ("ours", "peer", "floor"))


class Job:
    """A feature on an input of some size. Its docstring is its title, with {} for that size.

    Each method that is marked as a contender prepares one way to do the job, and returns the call
    to time. It raises ImportError or FileNotFoundError if its program is not installed.
    """

    sizes: ClassVar[tuple[int, ...]] = ()  # A small and a large one.
    power: ClassVar[int] = 1  # The input grows with this power of the size.

    def __init__(self, size: int, folder: Path) -> None:
        self.size, self.folder = size, folder
        self.prepare()

    @classmethod
    def contenders(cls) -> dict[str, Contender]:
        marks = {name: getattr(getattr(cls, name), "contender", None) for name in dir(cls)}
        return {name: mark for name, mark in marks.items() if mark}

    def prepare(self) -> None:
        """Makes the input."""

    def score(self, result: Any) -> float | None:
        """The cost or the error of what a call returned. Lower is better."""
        return result if isinstance(result, float) else None

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """An input that is written once for each size."""
        path = self.folder / f"{self.size}-{name}"
        if not path.exists():
            write(path)
        return path


def output(*command: object, text: str = "") -> str:
    words = list(map(str, command))
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout


def script(name: str, *arguments: object) -> str:
    return output(sys.executable, BENCHMARKS / name, *arguments)


def from_cpp(kind: str, path: object) -> Call:
    """A program that reads the input, makes one call with default options, and prints the cost."""
    program = BUILD / "bin" / "benchmark_python_peer"
    return lambda: float(output(program, kind, path, "auto", text="\n").split()[2])
