"""Write files so that a failure leaves what was there before."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import IO

from genens.data.wording import TableNote, warn_of
from genens.errors import InputError
from genens.files.paths import as_path

_LOCK = ".genens-lock"
_IDENTITY = attrgetter("st_dev", "st_ino")


def check_writable(paths: Iterable[Path], *, inputs: Iterable[Path] = ()) -> None:
    """Refuse paths that cannot be written or that name one of ``inputs``. Nothing is created."""
    sources = {_IDENTITY(one.stat()) for one in map(_real, inputs) if os.access(one, os.F_OK)}
    tried = set()
    for path in paths:
        with _explaining_failure(path):
            if as_path(path).exists() or _real(path).exists():
                _check_replaceable(path, sources)
            folder = next(parent for parent in _real(path).parents if parent.exists())
            if not folder.is_dir():
                raise InputError(f"Cannot write {path}: {folder} is a file, not a folder.")
            if folder not in tried:
                _new_stage(folder).rmdir()
            tried.add(folder)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file or none, creating folders as needed."""
    check_writable(contents)
    changed = {folder: path for path in contents for folder in _changed_folders(_real(path))}
    with ExitStack() as cleanup:
        stages = {}
        for path, content in contents.items():
            with _explaining_failure(path):
                stages[path] = _stage(_real(path), content, cleanup)
        with ExitStack() as undo:
            for path, stage in stages.items():
                with _explaining_failure(path):
                    undo.callback(_restore, _real(path), stage)
                    (stage / "new").replace(_real(path))
            for folder, path in changed.items():
                with _explaining_failure(path):
                    _sync(folder)
            undo.pop_all()


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces ``path`` if the block ends well, and else leaves no trace."""
    check_writable([path])
    changed = list(_changed_folders(_real(path)))
    with ExitStack() as cleanup, _explaining_failure(path):
        stage = _hidden_folder(_real(path).parent, cleanup)
        with _new_file(_real(path), stage) as file:
            yield file
        (stage / "new").replace(_real(path))
        for folder in changed:
            _sync(folder)


@contextmanager
def only_writer(folder: Path) -> Iterator[Path]:
    """Wait until no other run writes to ``folder``, and yield a hidden folder in it."""
    from filelock import FileLock, Timeout  # A single table does without.

    with ExitStack() as stack:
        with _explaining_failure(folder):
            stage, lock = _hidden_folder(folder.absolute(), stack), FileLock(folder / _LOCK)
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                warn_of([TableNote.FOLDER_BUSY(folder=folder)])
                stack.enter_context(lock.acquire())
        # Whoever waits sees that the file has gone, and makes another. Windows keeps it.
        stack.callback(_if_possible, (folder / _LOCK).unlink)
        yield stage


def _hidden_folder(parent: Path, cleanup: ExitStack) -> Path:
    """Return a folder in ``parent`` that ``cleanup`` removes, like any parent that stays empty."""
    for folder in (*reversed(parent.parents), parent):
        if not folder.exists():
            cleanup.callback(_if_possible, folder.rmdir)
            folder.mkdir(exist_ok=True)
    stage = _new_stage(parent)
    cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
    return stage


@contextmanager
def _new_file(path: Path, stage: Path) -> Iterator[IO[bytes]]:
    with (stage / "new").open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, stage / "new")


def _real(path: Path) -> Path:
    """Follow links, so that the file they point to is replaced and they stay links."""
    return Path(os.path.realpath(as_path(path)))


def _check_replaceable(path: Path, inputs: set[tuple[int, int]]) -> None:
    real = _real(path)
    if not real.is_file():
        kind = "a folder" if real.is_dir() else "not an ordinary file"
        raise InputError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    if _IDENTITY(real.stat()) in inputs:
        raise InputError(f"Writing {path} would overwrite an input. Choose another place.")
    if not os.access(real, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")


def _stage(path: Path, content: bytes, cleanup: ExitStack) -> Path:
    """Return a hidden folder beside ``path`` that holds the "new" file and any "old" one."""
    stage = _hidden_folder(path.parent, cleanup)
    with _new_file(path, stage) as file:
        file.write(content)
    if path.exists():
        try:
            # A second name takes no room on the disk, but not every file system has them.
            (stage / "old").hardlink_to(path)
        except OSError:
            shutil.copy2(path, stage / "old")
    return stage


def _new_stage(folder: Path) -> Path:
    """Make a hidden folder whose files others cannot open until they are moved out.

    On Windows, tempfile retries without end in a forbidden folder, and its mode 0o700 gives files
    permissions that shut other users out even after the move.
    """
    stage = folder / f".{secrets.token_hex(6)}"
    stage.mkdir(mode=0o744)
    return stage


def _changed_folders(path: Path) -> Iterator[Path]:
    """Yield the folders that gain an entry when ``path`` is written."""
    for folder in path.parents:
        yield folder
        if folder.exists():
            return


def _sync(folder: Path) -> None:
    """Put a folder's entries on the disk, so that a loss of power cannot undo a rename."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
    finally:
        os.close(descriptor)


def _if_possible(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


def _restore(path: Path, stage: Path) -> None:
    if (stage / "new").exists():
        return
    if (stage / "old").exists():
        (stage / "old").replace(path)
    else:
        path.unlink()


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
