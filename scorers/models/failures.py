"""Telling a user why a model could not be loaded, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import constants, errors
from safetensors import SafetensorError

from scene_search.support.errors import InputError

_NOT_DOWNLOADED = (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled)
_NO_SUCH_MODEL = (errors.RepositoryNotFoundError, errors.HFValidationError)
_NO_CONNECTION = (*_NOT_DOWNLOADED, errors.HfHubHTTPError, ConnectionError)
_UNUSABLE_FILES = (OSError, ValueError, RuntimeError)
_NO_MEMORY_PHRASES = ("allocate memory", "out of memory", "not enough memory")  # torch's own


def needs_download(error: BaseException) -> bool:
    """Return whether `error` came of a file that is not in the download cache."""
    return any(isinstance(cause, _NOT_DOWNLOADED) for cause in _causes(error))


@contextmanager
def explained(name: str, argument: str) -> Iterator[None]:
    """Turn a failure to load a model into an InputError, with advice if the cause is known.

    A TypeError and the like pass through, since they are faults of this program.

    Args:
        name: the model's name, for the message.
        argument: how a user gives a copy of it, such as `model=FOLDER`.
    """
    try:
        yield
    except Exception as error:
        advice = _advice(error, argument)
        if not advice and not isinstance(error, _UNUSABLE_FILES):
            raise
        first_line = str(error).partition("\n")[0]
        cause = first_line.rstrip(".") or type(error).__name__
        raise InputError(f"could not load {name}: {cause}. {advice}".strip()) from error


def _advice(error: Exception, argument: str) -> str:
    """Return what to do about an error, or nothing if its cause is not known."""
    causes = list(_causes(error))
    if any(map(_is_out_of_memory, causes)):
        return "There is too little memory: close other programs, or choose another device"
    if any(isinstance(cause, _NO_SUCH_MODEL) for cause in causes):
        return "It is neither a folder nor a model that the hub offers"
    if any(map(_is_network_failure, causes)):
        return (
            "The first use downloads it from the Hugging Face hub: check the connection and "
            f"any proxy, unset HF_HUB_OFFLINE, or copy it here and pass {argument}"
        )
    if isinstance(error, SafetensorError):
        return f"A file is damaged; delete any download of it in {constants.HF_HUB_CACHE}"
    return ""


def _is_out_of_memory(error: BaseException) -> bool:
    message = str(error).lower()
    return isinstance(error, MemoryError) or any(each in message for each in _NO_MEMORY_PHRASES)


def _is_network_failure(error: BaseException) -> bool:
    from_http_client = type(error).__module__.startswith("httpx")
    return from_http_client or isinstance(error, _NO_CONNECTION)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, and those that led to it. Each library wraps the last one's in its own."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
