"""Getting a pretrained model: from a folder, from the download cache, and only then the hub."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from huggingface_hub import constants, errors, hf_hub_download
from safetensors import SafetensorError

from scene_search.support.errors import InputError

Loaded = TypeVar("Loaded")

_TOKENIZER = ("tokenizer_config.json", "special_tokens_map.json")
_WEIGHTS = ("config.json", "model.safetensors")
# The default models: the revision that every figure and fitted number is for, and its files.
PINNED = {
    "facebook/dinov2-small": ("ed25f3a31f01632728cabb09d1542f84ab7b0056", _WEIGHTS),
    "google/owlvit-base-patch32": (
        "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
        (*_WEIGHTS, *_TOKENIZER, "merges.txt", "vocab.json"),
    ),
    "google/siglip-base-patch16-224": (
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        (*_WEIGHTS, *_TOKENIZER, "tokenizer.json"),
    ),
    "timm/vit_base_patch32_clip_224.openai": (
        "a6f597a30f7b82c51704746581f9a4e41421e878",
        ("open_clip_model.safetensors",),
    ),
}
_UNFETCHED = (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled)
_UNKNOWN = (errors.RepositoryNotFoundError, errors.HFValidationError)
_one_at_a_time = threading.RLock()


def load(name: str, argument: str, build: Callable[[], Loaded]) -> Loaded:
    """What `build` gives, with no use of the network unless a file is missing.

    Args:
        name: the model's, for messages.
        argument: how a user gives a copy of it, such as `model=FOLDER`.
    """
    with _one_at_a_time, _explained(name, argument), torch.random.fork_rng(devices=[]):
        try:
            with _offline():
                return build()
        except Exception as error:
            if constants.HF_HUB_OFFLINE or not any(
                isinstance(e, _UNFETCHED) for e in _chain(error)
            ):
                raise
        print(f"Downloading {name} from the Hugging Face hub.", file=sys.stderr)
        return build()


def source(name: str) -> str:
    """Inside `load`: the folder of a default model at its pinned revision, or else `name`."""
    if name not in PINNED or Path(name).is_dir():
        return str(Path(name).expanduser()) if name.startswith("~") else name
    revision, files = PINNED[name]
    paths = [hf_hub_download(name, file, revision=revision) for file in files]
    return str(Path(paths[0]).parent)


def pretrained(kind: Any, name: str, argument: str, device: torch.device) -> Any:
    """`load` a frozen transformers model."""
    return load(name, argument, lambda: _frozen(kind, name, device))


def with_tokenizer(
    kind: Any, tokenizer: Any, name: str, argument: str, device: torch.device
) -> tuple[Any, Any]:
    """`pretrained`, and its tokenizer. One `load` gets both, so a download brings both."""

    def build() -> tuple[Any, Any]:
        return _frozen(kind, name, device), tokenizer.from_pretrained(source(name))

    return load(name, argument, build)


def _frozen(kind: Any, name: str, device: torch.device) -> Any:
    from transformers.utils import logging

    shown, level = logging.is_progress_bar_enabled(), logging.get_verbosity()
    folder = source(name)
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        model, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    finally:
        logging.set_verbosity(level)
        if shown:
            logging.enable_progress_bar()
    if report["missing_keys"]:
        raise ValueError(f"it is not a {kind.__name__}")
    return model.eval().requires_grad_(False).to(device)


@contextmanager
def _offline() -> Iterator[None]:
    """open_clip has no argument for this, and would ask the hub about each file that it has."""
    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


@contextmanager
def _explained(name: str, argument: str) -> Iterator[None]:
    """Say what to do about a failure whose cause is known, and name the cause of any other."""
    try:
        yield
    except Exception as error:
        chain = list(_chain(error))
        of_files = isinstance(error, OSError | ValueError | RuntimeError | SafetensorError)
        if any(map(_is_memory, chain)):
            advice = "There is too little memory: close other programs, or choose another device"
        elif any(isinstance(e, _UNKNOWN) for e in chain):
            advice = "It is neither a folder nor a model that the hub offers"
        elif any(map(_is_network, chain)):
            advice = (
                "The first use downloads it from the Hugging Face hub: check the connection and "
                f"any proxy, unset HF_HUB_OFFLINE, or copy it here and pass {argument}"
            )
        elif isinstance(error, SafetensorError):
            advice = f"A file is damaged; delete any download of it in {constants.HF_HUB_CACHE}"
        elif of_files:
            advice = ""
        else:
            raise
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(f"could not load {name}: {cause}. {advice}".strip()) from error


def _is_memory(error: BaseException) -> bool:
    words = "allocate memory", "out of memory", "not enough memory"  # as torch's allocators put it
    return isinstance(error, MemoryError) or any(each in str(error).lower() for each in words)


def _is_network(error: BaseException) -> bool:
    of_client = type(error).__module__.startswith("httpx")
    return of_client or isinstance(error, (*_UNFETCHED, errors.HfHubHTTPError, ConnectionError))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that led to it. Each library wraps the last one's in its own."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
