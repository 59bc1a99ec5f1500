"""A store's files are for their owner alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from guard import Guard, StoreError
from tests.compatibility.freeze import guard

RELEASE = Path(__file__).parents[1] / "compatibility" / "0.1.0"


@pytest.mark.parametrize("name", ["guard.db", "link"])
def test_files_that_others_can_read_are_tightened(tmp_path, name):
    with Guard(store=f"sqlite:///{tmp_path}/guard.db") as first:
        first.decide("search")
        files = list(tmp_path.iterdir())
        for file in files:
            file.chmod(0o664)
        (tmp_path / "link").symlink_to("guard.db")
        Guard(store=f"sqlite:///{tmp_path}/{name}").close()
        assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3


@pytest.mark.parametrize("is_ignored", [False, True])
def test_one_that_cannot_be_tightened_is_refused(tmp_path, monkeypatch, is_ignored):
    def chmod(*_):
        if not is_ignored:
            raise PermissionError

    (file := tmp_path / "guard.db").touch()
    file.chmod(0o644)
    monkeypatch.setattr(Path, "chmod", chmod)
    with pytest.raises(StoreError, match="chmod 600"):
        Guard(store=f"sqlite:///{file}")
    assert file.read_bytes() == b""


def test_an_auditor_reads_an_old_copy_and_changes_nothing(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "copy.db")) as database:
        database.executescript((RELEASE / "store.sql").read_text("utf-8"))
    file.chmod(0o444)
    before = file.read_bytes()
    assert "unbroken chain" in guard("audit", "verify", "--store", f"sqlite:///{file}")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o444)
