"""Runs programs on several ranks of this machine."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from support import PROGRAM

# For Open MPI: on this machine alone, through shared memory, whatever its processors and its user.
ENVIRONMENT = os.environ | {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def launcher(ranks: int) -> list[str]:
    """The start of a command line. Without MPI, the test is skipped."""
    if not shutil.which("mpirun") or not (PROGRAM.parents[1] / "lib/libpiazzi_mpi.so").exists():
        pytest.skip("no MPI")
    return ["mpirun", "-n", str(ranks)]


def mpirun(ranks: int, *command: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs any program, and checks its exit status."""
    result = subprocess.run(
        [*launcher(ranks), *map(str, command)],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        timeout=300,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def report_of(ranks: int, *arguments: object) -> dict[str, Any]:
    """Runs `piazzi`, and returns its report. With 0 ranks it runs without a launcher."""
    command = [PROGRAM, *arguments, "--report", "report.json"]
    if ranks > 0:
        mpirun(ranks, *command)
    else:
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    report: dict[str, Any] = json.loads(Path("report.json").read_text())
    assert report["ranks"] == max(ranks, 1)
    return report
