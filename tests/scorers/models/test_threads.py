import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scorers.models import int8
from scorers.models.dino import DINO, Dino
from scorers.models.shared import Runtime, shared
from scorers.models.siglip import Siglip
from scorers.models.threads import LastBatch, LockedTokenizer


def together(function, arguments):
    """Call `function` on each argument, in threads that all start at once."""
    start = threading.Barrier(len(arguments))

    def call(argument):
        start.wait(timeout=60)
        return function(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(call, arguments))


def test_threads_that_ask_together_get_one_copy():
    built = []

    class Slow:
        def __init__(self, name):
            built.append(name)
            time.sleep(0.1)

    first, second, other = together(lambda name: shared(Slow, name), ["a", "a", "b"])
    assert first is second is not other
    assert sorted(built) == ["a", "b"]


def test_each_call_of_a_tokenizer_keeps_its_own_options():
    class Stateful:
        def __call__(self, texts, length):
            self.length = length
            time.sleep(0.02)
            return self.length

    tokenizer = LockedTokenizer(Stateful())
    assert together(lambda length: tokenizer(["a"], length=length), [1, 2, 3]) == [1, 2, 3]


def test_a_batch_is_run_again_only_if_it_or_its_options_change():
    last = LastBatch()
    calls = []

    def run(images, factor):
        calls.append(factor)
        return images.sum() * factor

    images = np.ones(3)
    assert last.get(run, images, 1) == last.get(run, images.copy(), 1) == 3
    assert last.get(run, images, 2) == 6
    images[0] = 2
    assert last.get(run, images, 2) == 8
    assert calls == [1, 2, 2]


def test_one_thread_does_not_evict_anothers_batch():
    last = LastBatch()
    both_ran = threading.Barrier(2)

    def twice(value):
        first = last.get(np.copy, np.full(3, value))
        both_ran.wait(timeout=60)
        return last.get(np.copy, np.full(3, value)) is first

    assert together(twice, [1, 2]) == [True, True]


def test_the_guards_can_be_pickled_for_a_worker():
    tokenizer, last = pickle.loads(pickle.dumps((LockedTokenizer(len), LastBatch())))
    assert tokenizer(["a", "b"]) == 2
    assert last.get(np.sum, np.ones(3)) == 3


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_fresh_dino_gives_threads_what_it_gives_one(precision):
    if precision == "int8" and not int8.available():
        pytest.skip("int8 needs AVX2")
    dino = Dino(DINO, Runtime.of("cpu", precision))
    rng = np.random.default_rng(0)
    batches = [rng.random((3, 1, 42, width, 3), np.float32) for width in (28, 42, 70, 98)]

    def embed(each):
        return np.concatenate([dino.embed(images, 12).patches for images in each])

    for threaded, each in zip(together(embed, batches), batches, strict=True):
        assert np.array_equal(threaded, embed(each))


def test_siglip_gives_threads_what_it_gives_one():
    siglip = shared(Siglip, "google/siglip-base-patch16-224", Runtime.of("cpu"))
    prompts = [["a tree"], ["a red barrel", "a fox"], ["a long prompt " * 30]]
    for threaded, each in zip(together(siglip.embed_texts, prompts), prompts, strict=True):
        assert np.array_equal(threaded, siglip.embed_texts(each))
