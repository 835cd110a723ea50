"""Fixtures for the tests of the Python package."""

import pytest

pytest.importorskip("piazzi", reason="the package is not built; scripts/test builds it")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
