import errno
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scene_search import InputError, Log, search
from scene_search.protocols.scorer import Function

OPTIONS = {"budget": 40, "size": (16, 10), "starts": 10, "top": 2}


class Counted:
    def __init__(self, fails_at=None):
        self.calls, self.fails_at = 0, fails_at

    def __call__(self, image):
        self.calls += 1
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        return image.std()


@pytest.fixture(scope="module")
def whole(fair, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "log"
    return search(fair, Counted(), log=path, **OPTIONS), path.read_bytes()


@pytest.mark.parametrize("strategy", ["scout", "egps", "nevergrad:CMA"])
def test_an_interrupted_search_resumes_without_repeating_its_work(fair, tmp_path, strategy):
    options = OPTIONS | {"strategy": strategy}
    with pytest.raises(KeyboardInterrupt):
        search(fair, Counted(30), log=tmp_path / "log", **options)
    scorer = Counted()
    resumed = search(fair, scorer, log=Log(tmp_path / "log", resume=True), **options)
    assert resumed.cameras == search(fair, Counted(), **options).cameras
    assert scorer.calls <= 50 - 30 + 8 + 6  # the batch in hand, and the views that are checked


@settings(max_examples=6)
@given(share=st.floats(0, 1))
def test_a_log_cut_anywhere_is_completed(fair, whole, tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / "log"
    path.write_bytes(whole[1][: int(share * len(whole[1]))])
    resumed = search(fair, Counted(), log=Log(path, resume=True), **OPTIONS)
    assert path.read_bytes() == whole[1] and resumed.cameras == whole[0].cameras


def test_a_full_disk_loses_only_the_batch_in_hand(fair, whole, tmp_path, monkeypatch):
    path, opened, real = tmp_path / "log", itertools.count(), Path.open

    def filling(self, mode="r", *args, **options):
        if self == path and next(opened) == 5:
            with real(self, mode) as file:
                file.write(b'{"phase": "sea')
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(self, mode, *args, **options)

    monkeypatch.setattr(Path, "open", filling)
    with pytest.raises(OSError, match="No space left.*log"):
        search(fair, Counted(), log=path, **OPTIONS)
    assert len(path.read_bytes().splitlines()) > 20
    search(fair, Counted(), log=Log(path, resume=True), **OPTIONS)
    assert path.read_bytes() == whole[1]


def test_another_search_neither_resumes_nor_replaces_a_log(fair, whole, tmp_path):
    (path := tmp_path / "log").write_bytes(whole[1])
    with pytest.raises(InputError, match="earlier search"):
        search(fair, Counted(), log=path, **OPTIONS)
    with pytest.raises(InputError, match="another seed"):
        search(fair, Counted(), log=Log(path, resume=True), seed=1, **OPTIONS)
    with pytest.raises(InputError, match="another scorer"):
        search(fair, Function(np.mean, name="Counted"), log=Log(path, resume=True), **OPTIONS)
    assert path.read_bytes() == whole[1]
    assert json.loads(whole[1].splitlines()[0])["format_version"] == 1


def test_an_executor_changes_nothing(fair, whole):
    with ThreadPoolExecutor(2) as executor:
        result = search(fair, Counted(), executor=executor, **OPTIONS)
    assert np.array_equal(result.stills().color, whole[0].stills().color)


def test_a_result_shows_itself_in_a_notebook(whole):
    assert whole[0]._repr_html_().count('<img src="data:image/jpeg') == 2


def test_a_log_takes_one_search_at_a_time(compass, tmp_path):
    def intrude(progress):
        log = Log(tmp_path / "log", overwrite=True)
        with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="another run"):
            pool.submit(search, compass, np.mean, budget=8, log=log).result()

    result = search(compass, np.std, budget=24, log=tmp_path / "log", callbacks=[intrude])
    assert (tmp_path / "log").read_text() == result.log_text()
