"""How each example of Ceres's manual is run, and the inputs that it needs."""

import bz2
import lzma
import math
import os
import random
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from example_programs import Run, run

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data")).resolve()
PIAZZI = Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")).resolve() / "bin" / "piazzi"

BAL_FILES = {
    "Dubrovnik-16": "problem-16-22106-pre",
    "Ladybug-49": "problem-49-7776-pre",
    "Final-93": "problem-93-61203-pre",
}
GRAPHS_2D = ["intel", "M3500", "city10000"]
GRAPHS_3D = ["parking-garage", "sphere2500", "torus3D"]


def circle() -> bytes:
    """A first guess, and noisy points on an arc."""
    noise = random.Random(1)
    lines = ["0 0 1"]
    for k in range(2000):
        radius = noise.gauss(3, 0.05)
        lines.append(f"{1 + radius * math.cos(k / 500)} {2 + radius * math.sin(k / 500)}")
    return "\n".join(lines).encode()


def noisy_image() -> bytes:
    noise = random.Random(2)
    size = 128
    levels = [
        170 if math.hypot(x - 50, y - 70) < 35 else 60 + x / 3
        for y in range(size)
        for x in range(size)
    ]
    pixels = [min(max(round(noise.gauss(level, 20)), 0), 255) for level in levels]
    return f"P5\n{size} {size}\n255\n".encode() + bytes(pixels)


def experts() -> bytes:
    """Three 2 x 2 filters: their offsets, weights and coefficients."""
    return b"2 3\n0 1 0 1\n0 0 1 1\n0.6 0.6 0.3\n.1 -.1 .1 -.1\n.1 .1 -.1 -.1\n.1 -.1 -.1 .1\n"


def tracked_shot() -> bytes:
    """A camera that swings round some points, in the binary format of libmv_bundle_adjuster."""
    noise = random.Random(3)
    frames, focal, k1 = 120, 1200.0, -0.05
    points = [[noise.uniform(-2, 2) for _ in range(3)] for _ in range(400)]
    cameras, markers = [], []
    for frame in range(frames):
        cosine, sine = math.cos(frame / 100), math.sin(frame / 100)
        rotation = [cosine, 0, -sine, 0, 1, 0, sine, 0, cosine]
        shift = [0.0, math.sin(frame / 20), 8.0]
        cameras.append(
            struct.pack("<i12f", frame, *rotation, *(noise.gauss(t, 0.05) for t in shift))
        )
        for track, (x, y, z) in enumerate(points):
            if (frame + 7 * track) % frames >= 40:
                continue
            depth = cosine * z - sine * x + shift[2]
            u, v = (cosine * x + sine * z) / depth, (y + shift[1]) / depth
            scale = focal * (1 + k1 * (u * u + v * v))
            pixel = noise.gauss(960 + scale * u, 0.3), noise.gauss(540 + scale * v, 0.3)
            markers.append(struct.pack("<2i2f", frame, track, *pixel))
    tracks = [
        struct.pack("<i3f", k, *(noise.gauss(x, 0.05) for x in p)) for k, p in enumerate(points)
    ]
    header = b"vP" + struct.pack("<8f", 1.02 * focal, 960, 540, 0, 0, 0, 0, 0)
    return header + b"".join(
        struct.pack("<i", len(part)) + b"".join(part) for part in (cameras, tracks, markers)
    )


def ring_of_poses() -> bytes:
    """Two laps of a circle in the plane, with drifting odometry and loop closures."""
    noise = random.Random(4)
    lap, x, y, angle = 200, 0.0, 0.0, 0.0
    vertices, edges = [], []
    for pose in range(2 * lap):
        vertices.append(f"VERTEX_SE2 {pose} {x} {y} {angle}")
        ahead, turn = noise.gauss(1, 0.02), noise.gauss(math.tau / lap, 0.005)
        x, y, angle = x + ahead * math.cos(angle), y + ahead * math.sin(angle), angle + turn
        edges.append(f"EDGE_SE2 {pose} {pose + 1} {ahead} 0 {turn} 50 0 0 50 0 200")
    closures = [f"EDGE_SE2 {k} {k + lap} 0 0 0 50 0 0 50 0 200" for k in range(0, lap, 5)]
    return "\n".join(vertices + edges[:-1] + closures).encode() + b"\n"


def write_input(name: str, folder: Path) -> None:
    """Raises FileNotFoundError if it comes from public data that is not there."""
    generated: dict[str, Callable[[], bytes]] = {
        "circle": circle,
        "image": noisy_image,
        "experts": experts,
        "shot": tracked_shot,
        "ring": ring_of_poses,
    }
    file = folder / name
    if file.exists():
        return
    if name in generated:
        file.write_bytes(generated[name]())
    elif name == "photos":
        flags = ["--cameras", "20", "--points", "2000", "--quiet", "--output", str(file)]
        subprocess.run([PIAZZI, "generate", "photos", *flags], check=True)
    elif name == "nist":
        file.symlink_to((DATA / name).resolve(strict=True))
    elif name in BAL_FILES:
        file.write_bytes(bz2.decompress((DATA / f"bal/{BAL_FILES[name]}.txt.bz2").read_bytes()))
    else:
        file.write_bytes(lzma.decompress((DATA / f"pose_graphs/{name}.g2o.xz").read_bytes()))


@dataclass
class Case:
    """A command line, in which @NAME stands for an input, and <NAME feeds one to the program."""

    command: str
    # Ours may exceed Ceres's final cost by this share, or by the next share of the initial cost.
    tolerance: float = 1e-5
    floor: float = 1e-12
    program: str = field(init=False)

    def __post_init__(self) -> None:
        self.program = self.command.split()[0]

    def run(self, programs: Path, folder: Path) -> Run:
        arguments, text = [], ""
        for word in self.command.split()[1:]:
            if word.startswith("<"):
                write_input(word[1:], folder)
                text = (folder / word[1:]).read_text()
                continue
            if "@" in word:
                write_input(word.split("@")[1], folder)
            arguments.append(word.replace("@", ""))
        return run(programs / self.program, arguments, folder, text)

    def worse_solves(self, ours: Run, theirs: Run) -> list[int]:
        """The solves, counted from 0, in which we stop short of Ceres's cost."""
        costs = list(zip(ours.final_costs(), theirs.final_costs(), strict=True))
        if not costs:
            raise ValueError(f"{self.command} printed no cost")
        starts = theirs.initial_costs() or [1.0] * len(costs)
        return [
            index
            for index, ((own, peer), start) in enumerate(zip(costs, starts, strict=True))
            if not own <= peer + max(self.tolerance * abs(peer), self.floor * start)
        ]


WITHOUT_INPUT = """
    helloworld helloworld_numeric_diff helloworld_analytic_diff curve_fitting curve_fitting_c
    robust_curve_fitting powell rosenbrock rosenbrock_analytic_diff rosenbrock_numeric_diff
    bicubic_interpolation bicubic_interpolation_analytic sampled_function libmv_homography
    ellipse_approximation robot_pose_mle
"""

CASES = [
    *(Case(program) for program in WITHOUT_INPUT.split()),
    # Both libraries run out of iterations on one problem, far from its minimum.
    Case("more_garbow_hillstrom", tolerance=1e-3),
    Case("nist --nist_data_dir=@nist"),
    Case("circle_fit <circle"),
    Case("denoising --input=@image --foe_file=@experts"),
    Case("libmv_bundle_adjuster --input=@shot"),
    Case("simple_bundle_adjuster @Dubrovnik-16"),
    *(Case(f"bundle_adjuster --input=@{name} --num_threads=2") for name in BAL_FILES),
    Case(
        "bundle_adjuster --input=@Ladybug-49 --num_threads=2 --robustify"
        " --use_quaternions --use_manifolds"
    ),
    *(Case(f"pose_graph_2d --input=@{name}") for name in GRAPHS_2D),
    *(Case(f"pose_graph_3d --input=@{name}") for name in GRAPHS_3D),
]
