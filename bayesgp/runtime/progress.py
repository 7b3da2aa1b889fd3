"""Progress bars, which appear only once work has taken a while."""

from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 2.0


def progress_bar(description: str, total: int | None, show: bool = True) -> Any:
    """Return a tqdm bar on standard error that removes itself when closed."""
    options: dict[str, Any] = {"delay": _QUIET_SECONDS, "mininterval": 0.5, "leave": False}
    return tqdm(desc=description, total=total, disable=not show, unit="", **options)
