"""Writing files so that a failure leaves every earlier file whole, and nothing else behind."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from bayesgp.errors import InputError


class _WriteError(InputError):
    """The system refused a write, for the reason that is this error's cause."""


def require_replaceable(path: Path) -> None:
    """Refuse a folder, a device or a pipe. Moving a file onto the last two would destroy them."""
    with suppress(OSError):  # Writing will fail too, and say why.
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write to {path}, which is not a file. Choose another path.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only once all are on the disk."""
    try:
        with _made(folder), tempfile.TemporaryDirectory(prefix=".bayesgp-", dir=folder) as staging:
            yield Path(staging)
            files = list(Path(staging).iterdir())
            for file in files:
                require_replaceable(folder / file.name)
                with file.open("rb+") as written:
                    os.fsync(written.fileno())  # Some file systems only now report a full disk.
            for file in files:
                file.replace(folder / file.name)
    except (OSError, _WriteError) as error:
        # One staging may be inside another, whose temporary name means nothing to the user.
        cause = error.__cause__ if isinstance(error, _WriteError) else error
        reason = getattr(cause, "strerror", None) or cause
        raise _WriteError(f"Cannot write to {folder}: {reason}. Choose another path.") from cause


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is complete."""
    require_replaceable(path)
    with staged(path.parent) as staging:
        yield staging / path.name


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and after a failure remove those that were new."""
    new = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):  # It was never made, or another program now uses it.
                path.rmdir()
        raise
