"""Progress bars."""

from typing import Any


def progress_bar(label: str, total: float | None, show: bool | None, **options: Any) -> Any:
    """A tqdm bar on standard error. If `show` is None, it appears only on a terminal."""
    from tqdm.auto import tqdm

    return tqdm(desc=label, total=total, disable=None if show is None else not show, **options)
