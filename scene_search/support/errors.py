"""Errors whose message is meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names it and the cause."""


class TellError(ValueError):
    """A `tell` was repeated, foreign or of the wrong length. The strategy is unchanged."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Say which extra to install if an import fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs {error.name}; in the clone, run pip install ".[{extra}]"'
        ) from error


@contextmanager
def blame(where: str) -> Iterator[None]:
    """Start the message of what reading or decoding a file raises with `where`, as an InputError.

    A TypeError, a LookupError and the like pass through, since they are faults of this program.
    Readers check the types in a file themselves: see `fields`.
    """
    try:
        yield
    except JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}" if error.doc.strip() else "it is empty"
        raise InputError(f"{where}: {cause}") from error
    except (OSError, ValueError, EOFError, RecursionError) as error:
        raise InputError(f"{where}: {getattr(error, 'strerror', None) or error}") from error
