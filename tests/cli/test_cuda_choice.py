"""The build compiles for the GPUs that it can, and says what it leaves out."""

import subprocess
from pathlib import Path

import pytest
from support import ROOT

CUDA_12_0 = "50;52;60;70;72;75;80;86;87;89;90"
CUDA_13 = "75;80;86;87;88;89;90;100;110;103;120;121"


@pytest.mark.parametrize(
    ("asked", "local", "known", "chosen", "notice"),
    [
        ("", "", CUDA_13, "90-real;75-virtual", ""),
        ("", "89;89", CUDA_13, "89-real;75-virtual", ""),
        ("86", "90", CUDA_13, "86", ""),
        ("all-major", "", CUDA_13, "all-major", ""),
        ("", "70", CUDA_12_0, "70-real;75-virtual", ""),
        ("", "70", CUDA_13, "75-virtual", "leaves out sm_70"),
        ("", "60", CUDA_12_0, "75-virtual", "leaves out sm_60"),
        ("70;80", "", CUDA_13, "80", "leaves out sm_70"),
        ("", "120", CUDA_12_0, "90-virtual;75-virtual", "does not know sm_120"),
    ],
)
def test_architectures(asked, local, known, chosen, notice):
    Path("choose.cmake").write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        include([[{ROOT}/cmake/CudaArchitectures.cmake]])
        piazzi_choose_architectures(chosen "{asked}" "{local}" "{known}")
        message(STATUS "${{chosen}}")"""
    )
    result = subprocess.run(["cmake", "-P", "choose.cmake"], capture_output=True, text=True)
    assert result.stdout.split() == ["--", chosen]
    assert notice in result.stderr
    assert bool(notice) == bool(result.stderr)


def test_cuda_11_leaves_a_build_for_the_cpu():
    nvcc = Path("nvcc").resolve()
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.8, V11.8.89'\n")
    nvcc.chmod(0o755)
    parts = [f"-DPIAZZI_{part}=OFF" for part in ("IMAGING", "CERES", "MPI", "PROGRAMS")]
    command = ["cmake", "-S", ROOT, "-B", "build", f"-DCMAKE_CUDA_COMPILER={nvcc}", *parts]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "leaves out its CUDA back end" in result.stderr
