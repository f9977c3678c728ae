"""Getting a pretrained model: from a folder, from the download cache, and only then the hub."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import constants, hf_hub_download

from scorers.models.failures import explained, needs_download
from scorers.models.threads import LockedTokenizer


class Pin(NamedTuple):
    """The revision of a default model that every figure and fitted number is for, and its files."""

    revision: str
    files: tuple[str, ...]


_TOKENIZER = ("tokenizer_config.json", "special_tokens_map.json")
_WEIGHTS = ("config.json", "model.safetensors")
PINNED = {
    "facebook/dinov2-small": Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", _WEIGHTS),
    "google/owlvit-base-patch32": Pin(
        "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
        (*_WEIGHTS, *_TOKENIZER, "merges.txt", "vocab.json"),
    ),
    "google/siglip-base-patch16-224": Pin(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        (*_WEIGHTS, *_TOKENIZER, "tokenizer.json"),
    ),
    "timm/vit_base_patch32_clip_224.openai": Pin(
        "a6f597a30f7b82c51704746581f9a4e41421e878",
        ("open_clip_model.safetensors",),
    ),
}

# Behind a mirror, people set the hub's timeouts to years. Its HTTP client overflows past 24 days.
_LONGEST_TIMEOUT = 86_400  # seconds
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_TIMEOUT)

_loading = threading.RLock()  # loading changes the libraries' global settings for a while


def load[Loaded](name: str, argument: str, build: Callable[[], Loaded]) -> Loaded:
    """Return what `build` gives, with no use of the network unless a file is missing.

    torch's random state is left as it was.

    Args:
        name: the model's name, for messages.
        argument: how a user gives a copy of it, such as `model=FOLDER`.
        build: loads the model. It is called offline, and once more online if need be.

    Raises:
        InputError: if the model cannot be loaded.
    """
    with _loading, explained(name, argument), torch.random.fork_rng(devices=[]):
        try:
            with _offline():
                return build()
        except Exception as error:
            if constants.HF_HUB_OFFLINE or not needs_download(error):
                raise
        print(f"Downloading {name} from the Hugging Face hub.", file=sys.stderr)
        return build()


def load_model(kind: Any, name: str, argument: str, device: torch.device) -> Any:
    """Return a frozen transformers model, by way of `load`.

    Args:
        kind: the model's class.
        name: its hub name or folder.
        argument: how a user gives a copy of it, such as `model=FOLDER`.
        device: where to put it.
    """
    return load(name, argument, lambda: _from_pretrained(kind, name, device))


def load_model_and_tokenizer(
    kind: Any, tokenizer_kind: Any, name: str, argument: str, device: torch.device
) -> tuple[Any, LockedTokenizer]:
    """Return a frozen transformers model and its tokenizer. One download brings both.

    Args:
        kind: the model's class.
        tokenizer_kind: the tokenizer's class.
        name: their hub name or folder.
        argument: how a user gives a copy of them, such as `detector=FOLDER`.
        device: where to put the model.
    """

    def build() -> tuple[Any, LockedTokenizer]:
        model = _from_pretrained(kind, name, device)
        tokenizer = tokenizer_kind.from_pretrained(source(name))
        return model, LockedTokenizer(tokenizer)

    return load(name, argument, build)


def source(name: str) -> str:
    """Return where a library should read the model with this hub `name` or folder.

    For a default model that is the folder of its pinned revision, which may have to be
    downloaded, so call this inside `load`.
    """
    if name not in PINNED or Path(name).is_dir():
        return str(Path(name).expanduser()) if name.startswith("~") else name
    revision, files = PINNED[name]
    paths = [hf_hub_download(name, file, revision=revision) for file in files]
    return str(Path(paths[0]).parent)


def frozen(model: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Return `model` on `device`, in evaluation mode and without gradients."""
    return model.eval().requires_grad_(False).to(device)


def _from_pretrained(kind: Any, name: str, device: torch.device) -> Any:
    folder = source(name)
    with _quiet_transformers():
        model, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    missing = report["missing_keys"]
    if missing:
        raise ValueError(f"it is not a {kind.__name__}, since it has no weights for {min(missing)}")
    return frozen(model, device)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars and warnings."""
    from transformers.utils import logging  # slow to import, and CLIP does without

    had_progress_bars = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def _offline() -> Iterator[None]:
    """Forbid calls to the hub. open_clip has no argument for it, and asks about every file."""
    was_offline = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = was_offline
