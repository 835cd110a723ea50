"""Help, flags and `piazzi generate`."""

import gzip
from pathlib import Path

import pytest
from support import piazzi


def test_help_and_machine_description() -> None:
    assert "--linear-solver" in piazzi("solve", "--help").stdout
    assert "generate" in piazzi(status=2).stderr
    assert "GPU: " in piazzi("info").stdout


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--device", "tpu", "one of auto, cpu, gpu"),
        ("--threads", "0", "an integer from 1"),
        ("--max-iterations", "1.5", "an integer"),
        ("--time-limit", "nan", "a finite number above 0"),
        ("--memory-limit", "5 apples", "a size"),
        ("--loss", "hubert:1", "one of squared, huber"),
        ("--loss", "huber:0", "a finite number"),
    ],
)
def test_bad_flag_is_named(flag: str, value: str, cause: str) -> None:
    assert f"{flag}: expected {cause}" in piazzi("solve", "x", flag, value, status=2).stderr


def test_generate_repeats_and_compresses() -> None:
    for name in ["a.txt", "b.txt.gz"]:
        piazzi("generate", "street", "--cameras", 60, "--points", 300, "--output", name)
    assert Path("a.txt").read_text().startswith("60 300 ")
    assert gzip.decompress(Path("b.txt.gz").read_bytes()) == Path("a.txt").read_bytes()
