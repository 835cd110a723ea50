"""The source keeps to the layers of docs/architecture.md."""

import re

from support import ROOT

LAYERS = ["base", "math", "kernels", "cpu_kernels", "cuda_kernels", "opencl_kernels"]
LAYERS += ["linear_solvers", "evaluation", "solver", "problems"]
PUBLIC = ROOT / "include/piazzi"


def includes(folder):
    for path in folder.rglob("*.[ch]*"):
        yield from ((path, name) for name in re.findall(r'#include "(.*)"', path.read_text()))


def test_no_layer_includes_a_later_one():
    for rank, layer in enumerate(LAYERS):
        for path, name in [*includes(ROOT / layer), *includes(PUBLIC / layer)]:
            assert name.removeprefix("piazzi/").split("/")[0] in LAYERS[: rank + 1], (path, name)


def test_public_headers_include_only_public_headers():
    for path, name in includes(PUBLIC):
        assert (PUBLIC.parent / name).is_file(), (path, name)
