"""The examples of release 0.1.0, as git's history has them, build and run unchanged."""

import filecmp
import io
import lzma
import os
import runpy
import subprocess
import sys
import tarfile

import pytest
from launch import ENVIRONMENT, launcher
from support import PROGRAM, ROOT, data_path
from test_calibration_example import photograph

RELEASE = "832c687"
BUILD = PROGRAM.parents[1]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", RELEASE, "examples"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode != 0:
        pytest.skip(f"this checkout's history does not have {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder / "examples"


def unchanged(released, name):
    today = ROOT / "examples" / name
    return today.is_file() and filecmp.cmp(released / name, today, shallow=False)


def program(released, name):
    """The build's own program serves for an example that is still the same."""
    source = released / f"{name}.cc"
    if unchanged(released, f"{name}.cc"):
        return PROGRAM.with_name(f"example_{source.stem}")
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).split()
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lpiazzi_imaging", "-lpiazzi"]
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-Og", f"-I{ROOT}/include", *eigen]
    subprocess.run([*compiler, source, *libraries, "-o", source.with_suffix("")], check=True)
    return source.with_suffix("")


def stereo():
    sightings = lzma.decompress(data_path("stereo/VO_stereo_factors00s.txt.xz").read_bytes())
    return [data_path("stereo/VO_calibration00s.txt")], sightings.decode()


# Each gives the arguments and the standard input.
PROGRAMS = {
    "bundle_adjustment": lambda: ([], ""),
    "camera_calibration": lambda: (["1280", "720"], photograph(0, 8)),
    "colmap": lambda: ([data_path("colmap/crane_mast"), "out"], ""),
    "curve_fitting": lambda: ([], ""),
    "imaging/deconvolution": lambda: ([], ""),
    "imaging/tomography": lambda: ([], ""),
    "pose_graph": lambda: ([data_path("pose_graphs/intel.g2o.xz")], ""),
    "stereo_odometry": stereo,
    "visual_inertial": lambda: ([], ""),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(released, name):
    arguments, given = PROGRAMS[name]()
    command = [program(released, name), *arguments]
    printed = subprocess.check_output(command, input=given, text=True, timeout=300)
    assert printed
    assert "nan" not in printed.split()


@pytest.mark.parametrize("name", ["own_project", "from_ceres", "cluster"])
def test_project(released, name, tmp_path):
    if name == "cluster":
        launcher(1)
    prefix = tmp_path / "prefix"
    paths = f"-DCMAKE_PREFIX_PATH={prefix};{prefix}/lib/piazzi/ceres"
    for command in (
        ["cmake", "--install", BUILD, "--prefix", prefix],
        ["cmake", "-S", released / name, "-B", "build", paths, "-DCMAKE_CUDA_COMPILER=NOTFOUND"],
        ["cmake", "--build", "build"],
        [PROGRAM, "generate", "photos", "--points", "300", "--output", "scene.txt"],
        [*launcher(1), "build/own_share"] if name == "cluster" else ["build/stereo"],
    ):
        subprocess.run(command, check=True, env=ENVIRONMENT)


SCRIPTS = ["bundle_adjustment", "curve_fitting", "deconvolution", "own_residuals", "pose_graph"]
SCRIPTS += ["projector", "tomography"]


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(released, name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(released / f"python/{name}.py"))
    assert capsys.readouterr().out
