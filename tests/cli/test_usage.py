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


@pytest.mark.parametrize("command", ["solve", "info"])
def test_input_for_another_command_is_named_so(command: str) -> None:
    Path("scan.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "scans are for `piazzi reconstruct`" in piazzi(command, "scan.h5", status=2).stderr


def test_a_flag_without_its_companion_is_warned_of() -> None:
    Path("graph.g2o").write_text("EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1\n")
    result = piazzi("solve", "graph.g2o", "--inlier-probability", 0.9)
    assert "no effect without --reject-outliers" in result.stderr


def test_generate_repeats_and_compresses() -> None:
    for name in ["a.txt", "b.txt.gz"]:
        piazzi("generate", "street", "--cameras", 60, "--points", 300, "--output", name)
    assert Path("a.txt").read_text().startswith("60 300 ")
    assert gzip.decompress(Path("b.txt.gz").read_bytes()) == Path("a.txt").read_bytes()
