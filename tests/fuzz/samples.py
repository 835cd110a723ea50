"""Every parser, with small valid files to start from and the words of its format."""

import io
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap
import tifffile

ROOT = Path(__file__).resolve().parents[2]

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
G2O_FACTORS = """PARAMS_SE3OFFSET 0 0 0 1 0 0 0 1
VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1
VERTEX_TRACKXYZ 0 1 2 3
EDGE_SE3_TRACKXYZ 0 0 0 1 2 2 1 0 0 1 0 1
EDGE_SE3_XYZ_PRIOR 0 0 1 1 1 1 0 0 1 0 1
EDGE3 0 1 1 0 0 0 0 0.1
VERTEX_SIM3:EXPMAP 5 0 0 0 1 0 0 0.1 1 1 0 0
"""
TORO = """VERTEX2 0 0 0 0
EDGE2 0 1 1 0 0 1 0 1 1 0 0
ODOMETRY 1 2 1 0 0 1 0 0 1 0 1
LANDMARK 1 1 2 2 1 0 1
BR 2 1 1.5 2 0.1 0.1
EDGE_PRIOR_SE2 0 0 0 0 1 0 0 1 0 1
EDGE_BEARING_SE2_XY 0 1 0.5 1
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
FLAGS = "--loss huber:2\n--memory-limit 1.5GiB\n--threads 2\n--linear-solver dense-qr\n"

NUMBERS = """nan inf -0 +1.5 1E3 0,5 0x10 1e308 1e-308 5e-324 1e39 65536 16777216 2147483647
    -2147483648 4294967295 9223372036854775807 18446744073709551615 # \ufeff"""
WORDS = {
    "g2o": """VERTEX_SE2 VERTEX_XY VERTEX_SE3:QUAT EDGE_SE2 EDGE_SE2_XY EDGE_SE3:QUAT FIX VERTEX3
        PARAMS_SE2OFFSET EDGE_SE2_POINTXY_OFFSET EDGE_SE3_PRIOR EDGE_PRIOR_SE2_XY EDGE_PRIOR_XY
        EDGE_POINTXYZ_PRIOR EDGE_SE2_OFFSET EDGE_SE3_OFFSET EDGE_POINTXY EDGE_POINTXYZ EQUIV
        EDGE_SIM3:EXPMAP LANDMARK2""",
    "priors": "name lat lon alt x y z sigma sigma_x easting northing ; , EPSG:4326 +proj=longlat",
    "colmap-text": """SIMPLE_PINHOLE PINHOLE SIMPLE_RADIAL RADIAL OPENCV OPENCV_FISHEYE FULL_OPENCV
        FOV RADIAL_FISHEYE THIN_PRISM_FISHEYE FISHEYE EQUIRECTANGULAR CAMERA IMU""",
    "npy": "descr shape fortran_order True False <f8 >f4 |u1 |b1 <i2 >u8 <c8",
    "nrrd": "spacings: units: pixel big float double short long unsigned gzip",
    "metaimage": """Offset= CompressedData= True ElementNumberOfChannels= ElementByteOrderMSB=
        BinaryDataByteOrderMSB= MET_UCHAR MET_FLOAT MET_DOUBLE MET_LONG""",
    "xtekct": """Units= um InputName= InputFolderName= InputSeparator= CentreOfRotationTop=
        CentreOfRotationBottom= ObjectOffsetX= ObjectRoll= DetectorOffsetX= DetectorOffsetY= CoefX0=
        CoefX2= Scale=""",
    "description": """angle theta rad (deg) radians degrees format_version= darks= flats=
        flats_after= weights= bad_pixels= "views.npy" "*.npy" axis= "horizontal" angle_unit=
        {range=180} {first=0,step=1,count=3} last= centre_row= slant= yaw= rise_per_turn=
        machine="ge" "hologic" "parallel" "fan" "auto" "line_integrals" saturation= outliers=
        beam_hardening=[0,1] air=[0,2,0,2] paganin={energy=20,distance=100,delta_over_beta=50}
        grid_centre= voxel_size= length_unit="pixel\"""",
    "flags": """--device --precision --time-limit --max-iterations --initial-radius --ordering
        --function-tolerance --report cauchy geman-mcclure kb MiB T""",
}

Files = dict[str, bytes]


@dataclass(frozen=True)
class Sample:
    reader: str  # Its name in fuzz_parsers.cc.
    file: str  # The one to vary.
    files: Files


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
    table = "name,lat,lon,alt,sigma\n" + "".join(
        f'"{image.name}",48.000{key},9.00{key**2},30,2\n' for key, image in model.images.items()
    )
    marks = "WGS84 UTM 32N\n" + "".join(
        f"{point} {point**2} 1 {500 + 9 * key} {300 + 40 * point} {image.name} target{point}\n"
        for point in range(3)
        for key, image in model.images.items()
    )
    extras = {"priors.txt": priors, "priors.csv": table, "priors.gcp": marks}
    return files | {name: text.encode() for name, text in extras.items()}


def checkpoint_files() -> Files:
    program = ROOT / "build" / "bin" / "piazzi"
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


def tiff_samples() -> list[Sample]:
    """libtiff takes the file apart. ImageJ's fields, and putting the pieces together, are ours."""
    stack, tiles = io.BytesIO(), io.BytesIO()
    fields = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(stack, np.ones((3, 2, 5), "u2"), imagej=True, truncate=True, metadata=fields)
    tifffile.imwrite(
        tiles,
        np.ones((3, 17, 5), "u1"),
        photometric="rgb",
        planarconfig="separate",
        tile=(16, 16),
        compression="zlib",
        metadata=None,
    )
    ome = io.BytesIO()
    fields = {"axes": "CZYX", "PhysicalSizeX": 0.5}
    tifffile.imwrite(ome, np.ones((2, 2, 2, 5), "u1"), ome=True, metadata=fields)
    files = {"stack.tif": stack.getvalue(), "tiles.tif": tiles.getvalue(), "a.tif": ome.getvalue()}
    return [Sample("image", name, files) for name in files]


def samples() -> dict[str, list[Sample]]:
    """For each parser."""

    def alone(reader: str, file: str, text: str) -> Sample:
        return Sample(reader, file, {file: text.encode()})

    def each(files: Files) -> list[Sample]:
        return [Sample("colmap", name, files) for name in sorted(files) if "priors" not in name]

    array = io.BytesIO()
    np.save(array, np.ones((3, 4, 8), np.float32))
    scan = {
        "views.npy": array.getvalue(),
        "scan.toml": ORBIT.encode(),
        "angles.txt": b"view,angle (deg)\n1,0\n2,60\n3,120\n",
        "vectors.txt": b"0 -100 0 0 100 0 1 0 0 0 0 1\n" * 3,
    }
    nikon = {"a.xtekct": NIKON.encode(), "view_0001.tif": grey_tiff()}
    text_model = colmap_files(binary=False)
    return {
        "bal": [alone("bal", "scene", BAL)],
        "g2o": [
            alone("g2o", f"{k}.g2o", text)
            for k, text in enumerate([G2O, G2O_3D, G2O_FACTORS, TORO])
        ],
        "colmap-text": each(text_model),
        "colmap-binary": each(colmap_files(binary=True)),
        "priors": [
            Sample("priors", "priors.txt", text_model),
            Sample("priors", "priors.csv", text_model),
            Sample("control", "priors.gcp", text_model),
        ],
        "checkpoint": [Sample("checkpoint", "progress", checkpoint_files())],
        "npy": [Sample("image", "views.npy", scan)],
        "nrrd": [alone("image", "a.nrrd", NRRD)],
        "metaimage": [alone("image", "a.mha", META_IMAGE)],
        "tiff": tiff_samples(),
        "xtekct": [Sample("scan", "a.xtekct", nikon)],
        "description": [
            Sample("scan", "scan.toml", scan),
            Sample("angles", "angles.txt", scan),
            Sample("vectors", "vectors.txt", scan | {"scan.toml": VECTORS.encode()}),
        ],
        "tuning": [alone("tuning", "cache", TUNING)],
        "flags": [alone("flags", "flags", FLAGS)],
    }


def dictionary(parser: str) -> str:
    """In libFuzzer's format."""
    words = (NUMBERS + " " + WORDS.get(parser, "")).split()
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    return "".join(f'"{word}"\n' for word in escaped)
