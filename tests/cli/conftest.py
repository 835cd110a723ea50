"""Fixtures for tests that run the `piazzi` command as a user would."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test starts in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
