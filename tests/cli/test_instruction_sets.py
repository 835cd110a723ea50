"""No order of linking can give the library's callers code for another instruction set."""

import subprocess

import pytest
from support import PROGRAM


def test_wide_objects_share_no_function_and_run_nothing_at_start():
    objects = list((PROGRAM.parents[1] / "CMakeFiles").glob("piazzi_*_avx*.dir/**/*.o"))
    if not objects:
        pytest.skip("this build has one instruction set")
    for path in objects:
        isa = path.parent.name
        symbols = subprocess.check_output(
            ["nm", "--defined-only", "-p", path], text=True
        ).splitlines()
        shared = [line for line in symbols if " W " in line or " V _ZTV" in line]
        assert [line for line in shared if not line.endswith(f".{isa}")] == [], path
        sections = subprocess.check_output(["objdump", "--section-headers", path], text=True)
        assert ".init_array" not in sections.split(), path
