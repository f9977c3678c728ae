"""The parts of a model that change as it is used, made safe to share among threads."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from scene_search.geometry.cameras import Array


class LockedTokenizer:
    """A `tokenizer` that one thread calls at a time.

    Hugging Face's fast tokenizers store each call's padding and truncation in themselves.
    """

    def __init__(self, tokenizer: Callable[..., Any]) -> None:
        self._tokenizer = tokenizer
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[LockedTokenizer], tuple[Callable[..., Any]]]:
        return LockedTokenizer, (self._tokenizer,)

    def __call__(self, texts: list[str], **options: Any) -> Any:
        """Return what the tokenizer gives for `texts`, with its own `options`."""
        with self._lock:
            return self._tokenizer(texts, **options)


class LastBatch[Output](threading.local):
    """A model's latest output in each thread, so that the scorers in a sum share one pass."""

    def __init__(self) -> None:
        self._last: tuple[Array, tuple[Any, ...], Output] | None = None

    def __reduce__(self) -> tuple[type[LastBatch[Output]], tuple[()]]:
        return LastBatch, ()

    def get(self, run: Callable[..., Output], images: Array, *options: Any) -> Output:
        """Return `run(images, *options)`, without calling it if this thread last asked the same.

        Args:
            run: the model's pass. It must be the same one at every call.
            images: (N, H, W, 3), compared by value.
            options: the other arguments of `run`.
        """
        if self._last is not None:
            last_images, last_options, output = self._last
            if options == last_options and np.array_equal(images, last_images):
                return output
        output = run(images, *options)
        self._last = (images.copy(), options, output)
        return output
