"""Runs the `piazzi` command, and finds the public data."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")).resolve() / "bin" / "piazzi"
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data")).resolve()


def data_path(name: str) -> Path:
    """A file of the public data. Without it, the test is skipped."""
    if not (DATA / name).exists():
        pytest.skip(f"no data: {DATA / name}")
    return DATA / name


def piazzi(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs the command, and checks its exit status."""
    result = subprocess.run(
        [str(PROGRAM), *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def solve(*arguments: object) -> dict[str, Any]:
    """Runs `piazzi solve`, and returns its report."""
    piazzi("solve", *arguments, "--report", "report.json")
    report: dict[str, Any] = json.loads(Path("report.json").read_text())
    return report
