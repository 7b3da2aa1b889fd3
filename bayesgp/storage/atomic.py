"""Writing files so that an earlier version is never left half overwritten."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesgp.errors import InputError


def require_replaceable(path: Path) -> None:
    """Refuse a folder, a device or a pipe. Moving a file onto the last two would destroy them."""
    with suppress(OSError):  # Writing will fail too, and say why.
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write to {path}, which is not a file. Choose another path.")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only once all are complete."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bayesgp-", dir=folder) as staging:
            yield Path(staging)
            for file in Path(staging).iterdir():
                file.replace(folder / file.name)
    except OSError as error:
        where = error.filename2 or folder
        raise InputError(
            f"Cannot write to {where}: {error.strerror or error}. Choose another path."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is complete."""
    require_replaceable(path)
    with staged(path.parent) as staging:
        yield staging / path.name
