import os
from pathlib import Path

import pytest

from genens.errors import InputError
from genens.storage.atomic import check_writable, write_files


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_new_files_get_the_usual_permissions_and_old_files_keep_theirs(tmp_path):
    usual, private, new = tmp_path / "usual", tmp_path / "private", tmp_path / "a" / "b" / "new"
    usual.touch()
    private.touch(mode=0o600)
    write_files({new: b"1", private: b"2"})
    assert (new.read_bytes(), private.read_bytes()) == (b"1", b"2")
    assert new.stat().st_mode == usual.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(5, "I/O error"), InputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_failure_on_the_last_file_undoes_the_others(tmp_path, monkeypatch, failure, seen):
    write_files({tmp_path / "first": b"old", tmp_path / "last": b"old"})
    replace = Path.replace

    def fail_on_last(source, target):
        if target.name == "last":
            raise failure
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_on_last)
    with pytest.raises(seen):
        write_files({tmp_path / name: b"new" for name in ("first", "added", "last")})
    assert contents(tmp_path) == {"first": b"old", "last": b"old"}


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_files({tmp_path / "file": b"new"})
    assert contents(tmp_path) == {"file": b"old"}


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_files({tmp_path / "link": b"new"})
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("input/below", "is a file, not a folder"),
        ("link", "overwrite an input"),
        ("pipe", "not an ordinary file"),
    ],
)
def test_unusable_paths_are_refused(tmp_path, name, message):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to(tmp_path / "input")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        check_writable([tmp_path / name], inputs=[tmp_path / "input"])


def test_checking_creates_nothing(tmp_path):
    check_writable([tmp_path / "a" / "b"])
    assert contents(tmp_path) == {}


def test_a_file_system_without_hard_links(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(1, "Operation not permitted")

    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    write_files({tmp_path / "file": b"new"})
    assert contents(tmp_path) == {"file": b"new"}
