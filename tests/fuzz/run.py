"""Gives each parser a small valid sample, and fuzzes it from there. scripts/fuzz calls this."""

import argparse
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pycolmap

BUILD = Path(__file__).resolve().parents[2] / "build-fuzz"

BAL = """2 3 5
0 0 1.5 -2
1 0 9 -2
0 1 -20 4e1
1 1 -11 39
1 2 3 3
0 0 0 0 0 0 100 0 0
0.01 0 0 1 0 0 100 1e-3 0
0 0 -10 -2 4 -10 1 1 -5
"""
G2O = """VERTEX_SE2 0 0 0 0
VERTEX_SE2 1 1 0 0.1
VERTEX_XY 2 1 1
FIX 0
EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1
EDGE_SE2 1 3 1 0 1 4 2 0 3 0 1
EDGE_SE2_XY 1 2 0 1 1 0 1
"""
G2O_3D = """VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1
EDGE_SE3:QUAT 0 1 1 0 0 0 0 0.6 0.8 1 0 0 0 0 0 1 0 0 0 0 1 0 0 0 1 0 0 1 0 1
"""
NRRD = """NRRD0004
type: uint8
dimension: 3
sizes: 2 2 2
encoding: raw
endian: little
space directions: (1,0,0) (0,1,0) (0,0,2)
space origin: (0,0,1)

abcdefgh"""
META_IMAGE = """NDims = 3
DimSize = 2 2 1
ElementSpacing = 1 1 2
ElementType = MET_SHORT
ElementDataFile = LOCAL
abcdefgh"""
NIKON = """[XTekCT]
Name=view
Projections=1
InitialAngle=0
AngularStep=90
SrcToObject=100
SrcToDetector=200
DetectorPixelsX=2
DetectorPixelsY=2
DetectorPixelSizeX=1
DetectorPixelSizeY=1
VoxelsX=2
VoxelsY=2
VoxelsZ=2
VoxelSizeX=0.5
VoxelSizeY=0.5
VoxelSizeZ=0.5
WhiteLevel=200
"""
ORBIT = """projections = "views.npy"
beam = "cone"
angles = "angles.txt"
pixel_size = [1, 1]
source_to_axis = 100
source_to_detector = 200
centre_column = 3.5
tilt = 0.5
values = "intensities"
white_level = 2
grid_size = [8, 8, 4]
ring_width = 3
"""
VECTORS = """projections = "views.npy"
beam = "cone"
vectors = "vectors.txt"
grid_size = [8, 8, 4]
voxel_size = 0.5
"""
TUNING = "piazzi_tuning 1\ngpu -sm0x0\nkernels 2\nkernel blur 256x16\nkernel projector 8x3\n"

Files = dict[str, bytes]


def colmap_files(binary: bool) -> Files:
    pycolmap.set_random_seed(1)
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1,
        num_cameras_per_rig=2,
        num_frames_per_rig=2,
        num_points3D=4,
        num_points2D_without_point3D=1,
    )
    model = pycolmap.synthesize_dataset(options)
    pycolmap.synthesize_noise(pycolmap.SyntheticNoiseOptions(point2D_stddev=1), model)
    with tempfile.TemporaryDirectory() as folder:
        (model.write_binary if binary else model.write_text)(folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    priors = "".join(f"{image.name} {key} 0 {key**2} 2\n" for key, image in model.images.items())
    return files | {"priors.txt": priors.encode()}


def checkpoint_files() -> Files:
    program = BUILD.with_name("build") / "bin" / "piazzi"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scene").write_text(BAL)
        arguments = "solve scene --checkpoint progress --max-iterations 1"
        subprocess.run([program, *arguments.split()], cwd=folder, capture_output=True, check=True)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def grey_tiff() -> bytes:
    """Two by two pixels of 8 bits."""
    tags = {256: 2, 257: 2, 258: 8, 259: 1, 262: 1, 273: 8, 277: 1, 278: 2, 279: 4}
    entries = np.array([[tag, 3, 1, 0, value, 0] for tag, value in tags.items()], "<u2")
    return b"II*\0\x0c\0\0\0abcd" + bytes([len(tags), 0]) + entries.tobytes() + bytes(4)


def samples() -> dict[str, tuple[str, str, Files]]:
    """For each target: the reader, the file to vary, and all files of the sample."""
    array = io.BytesIO()
    np.save(array, np.ones((3, 4, 8), np.float32))
    scan = {
        "views.npy": array.getvalue(),
        "scan.toml": ORBIT.encode(),
        "angles.txt": b"view,angle (deg)\n1,0\n2,60\n3,120\n",
        "vectors.txt": b"0 -100 0 0 100 0 1 0 0 0 0 1\n" * 3,
    }
    nikon = {"a.xtekct": NIKON.encode(), "view_0001.tif": grey_tiff()}
    targets = {
        "bal": ("bal", "scene", {"scene": BAL.encode()}),
        "checkpoint": ("checkpoint", "progress", checkpoint_files()),
        "g2o-2d": ("g2o", "a.g2o", {"a.g2o": G2O.encode()}),
        "g2o-3d": ("g2o", "a.g2o", {"a.g2o": G2O_3D.encode()}),
        "npy": ("image", "views.npy", scan),
        "nrrd": ("image", "a.nrrd", {"a.nrrd": NRRD.encode()}),
        "mha": ("image", "a.mha", {"a.mha": META_IMAGE.encode()}),
        "xtekct": ("scan", "a.xtekct", nikon),
        "toml": ("scan", "scan.toml", scan),
        "angles": ("scan", "angles.txt", scan),
        "vectors": ("scan", "vectors.txt", scan | {"scan.toml": VECTORS.encode()}),
        "tuning": ("tuning", "cache", {"cache": TUNING.encode()}),
    }
    for files in [colmap_files(binary=True), colmap_files(binary=False)]:
        targets |= {name: ("colmap", name, files) for name in sorted(files)}
    return targets


def fuzz(target: str, reader: str, file: str, files: Files, seconds: int) -> bool:
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    (corpus / "sample").write_bytes(files[file])
    flags = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={corpus}-"]
    # Writers wait for the disk, so the files are best kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as work:
        for name, content in files.items():
            Path(work, name).write_bytes(content)
        result = subprocess.run(
            [str(BUILD / "bin" / "fuzz_parsers"), *flags, str(corpus)],
            cwd=work,
            env=os.environ | {"PIAZZI_FUZZ_READER": reader, "PIAZZI_FUZZ_FILE": file},
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
    lines = result.stderr.splitlines()
    last = max((i for i, line in enumerate(lines) if re.match(r"#\d", line)), default=0)
    print(
        f"{target}:", "\n".join(lines[last : None if result.returncode else last + 1]), flush=True
    )
    return result.returncode == 0


def main() -> int:
    targets = samples()
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description="Fuzzes the parsers")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--target", action="append", choices=targets, help="default: all")
    arguments = parser.parse_args()
    passed = [fuzz(name, *targets[name], arguments.seconds) for name in arguments.target or targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
