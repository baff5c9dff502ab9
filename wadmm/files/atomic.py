"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wadmm.errors import InputError, StorageError

PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """The path, if a file can be written there."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {path.parent} is read-only")
    return path


def check_ending(path: PathLike, endings: Collection[str]) -> str:
    """Which of the ``endings`` the name of a file to be written has, in any letter case."""
    for ending in endings:
        if os.fspath(path).lower().endswith(ending):
            return ending
    raise InputError(f"cannot write {path}: its name must end in one of {', '.join(endings)}")


def check_apart(outputs: Collection[Path], inputs: Collection[Path]) -> None:
    """Refuse to write over any of the inputs."""
    for output in outputs:
        if output.resolve() in map(Path.resolve, inputs):
            raise InputError(f"{output} is an input, and would be overwritten: choose another name for -o")


def publish(draft: Path, path: Path) -> None:
    """Put a finished draft in the place of ``path``, once it is on the disk."""
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Put a folder's list of names on the disk."""
    with suppress(OSError):  # Windows and some network file systems cannot
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def storing(path: PathLike) -> Iterator[None]:
    """Report a failure to write this path as `StorageError`."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path with the same ending. It takes the place of ``path`` if the block succeeds."""
    path = writable(path).resolve()
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        with storing(path):
            yield draft
            publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)
