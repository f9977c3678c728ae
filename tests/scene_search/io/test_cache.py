import os
import stat
import sys

import pytest

from scene_search import InputError
from scene_search.io import cache
from scene_search.support.identity import digest


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SCENE_SEARCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill(name, time=None, kind="scenes"):
    with cache.entry(kind, digest(name)) as folder:
        (folder / "data").write_bytes(bytes(1000))
    if time:
        os.utime(folder, (time, time))
    return folder


def test_the_least_recently_used_go_first_and_only_ours(root, monkeypatch):
    monkeypatch.setenv("SCENE_SEARCH_CACHE_GB", "0.0000035")
    first, second, third = fill("a", 100), fill("b", 200, "features"), fill("c", 300, "poses")
    (mine := root / "scenes" / "holiday.scene").write_bytes(bytes(9000))
    with cache.entry("scenes", digest("a")):
        pass
    fourth = fill("d")
    assert [p.exists() for p in (first, second, third, fourth, mine)] == [1, 0, 1, 1, 1]
    monkeypatch.setenv("SCENE_SEARCH_CACHE_GB", "lots")
    with pytest.raises(InputError, match="SCENE_SEARCH_CACHE_GB"):
        fill("e")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_only_its_owner_can_look_inside(root):
    (root / "scenes").mkdir(parents=True)
    (root / "scenes").chmod(0o755)
    folder = fill("a")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, folder.parent)] == [0o700] * 2


def test_a_cache_that_cannot_be_written_lasts_for_the_process(root):
    root.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="new work is not kept"):
        folder = fill("a")
        with cache.entry("scenes", digest("a")) as again:
            assert again == folder and (again / "data").exists()


def test_scenes_that_do_not_say_whose_photos_they_hold_are_removed(root):
    (root / "scenes").mkdir(parents=True)
    (unlabelled := root / "scenes" / f"{'a' * 20}.scene").write_text("photos")
    cache.forget_outdated({})
    assert not unlabelled.exists()
