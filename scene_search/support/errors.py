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
    """Turn a failed import in the block into an InputError that says what to install.

    Args:
        extra: the name of the package's extra that has the module.
        purpose: what needs it, which starts the message.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs {error.name}; in the clone, run pip install ".[{extra}]"'
        ) from error


@contextmanager
def blame(where: str) -> Iterator[None]:
    """Turn an error from reading or decoding a file into an InputError that starts with `where`.

    A TypeError, a LookupError and the like pass through, since they are faults of this program.
    Readers check the types in a file themselves: see `fields`.
    """
    try:
        yield
    except JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}" if error.doc.strip() else "it is empty"
        raise InputError(f"{where}: {cause}") from error
    except (OSError, ValueError, EOFError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error)  # `strerror` leaves the path out
        raise InputError(f"{where}: {cause}") from error
