"""The examples run, and the manual agrees with them and with the program."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, data_path, piazzi, solve

PAGES = ["command_line", "bundle_adjustment", "tomography", "installing", "../README"]


def page(name: str) -> str:
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"```(?:{language})\n(.*?)```", page(name), re.DOTALL)


def example(name: str, *arguments: object) -> str:
    command = [str(PROGRAM.with_name(f"example_{name}")), *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def last_numbers(text: str) -> list[float]:
    return [float(word) for word in re.findall(r"\d+\.\d+(?:e[+-]\d+)?", text.splitlines()[-1])]


def test_curve_fitting_example_ignores_its_outliers() -> None:
    assert last_numbers(example("curve_fitting")) == pytest.approx([5, 0.7, 2], rel=0.01)


def test_bundle_adjustment_example_matches_the_command() -> None:
    piazzi("generate", "photos", "--output", "scene.txt")
    cost = last_numbers(example("bundle_adjustment", "scene.txt"))[1]
    assert cost == pytest.approx(solve("scene.txt")["final_cost"], rel=1e-4)


def test_colmap_example_lowers_the_error() -> None:
    assert last_numbers(example("colmap", data_path("colmap/crane_mast"), "out"))[0] < 1.39


@pytest.mark.parametrize("name", PAGES[:3])
def test_commands_run(name: str) -> None:
    shutil.copytree(data_path("colmap/crane_mast"), "sparse/0", copy_function=shutil.copyfile)
    Path("sparse/0").chmod(0o755)
    lines = "".join(blocks(name, "sh")).splitlines()
    assert lines
    for line in lines:
        piazzi(*shlex.split(line)[1:])


@pytest.mark.parametrize("name", PAGES[1:])
def test_code_is_from_the_examples(name: str) -> None:
    files = [path for path in (ROOT / "examples").rglob("*") if path.is_file()]
    examples = " ".join(" ".join(path.read_text(errors="replace") for path in files).split())
    assert blocks(name, "cpp|cmake")
    for block in blocks(name, "cpp|cmake"):
        assert " ".join(block.split()) in examples


def test_every_flag_and_report_field_is_described() -> None:
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    usage = piazzi("solve", "--help").stdout + piazzi("generate", "photos", "--help").stdout
    assert [flag for flag in re.findall(r"--[a-z-]+", usage) if flag not in manual] == []
    piazzi("generate", "photos", "--output", "scene.txt")
    assert [key for key in solve("scene.txt") if f"`{key}`" not in page("command_line")] == []
