from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scene_search.io.files import BusyError, Outputs, locked


def elsewhere(job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_a_lock_shuts_others_out_and_leaves_nothing_behind(tmp_path):
    path = tmp_path / "new" / "folder" / "file"
    with locked(path):
        with locked(path):
            pass
        with pytest.raises(BusyError, match="another run is writing"):
            elsewhere(locked(path).__enter__)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def outputs(tmp_path):
    for name in ("list", "a1", "a2", "mine"):
        (tmp_path / name).write_text("old")
    return Outputs(tmp_path, "test", r"list|a\d", "list")


def test_a_set_of_files_is_replaced_whole_or_not_at_all(outputs, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), outputs.replacing(True) as stage:
        (stage / "a1").write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 4
    with outputs.replacing(True) as stage:
        (stage / "a1").write_text("new")
        (stage / "list").write_text("new")
    assert contents(tmp_path) == {"list": "new", "a1": "new", "mine": "old"}


def test_half_a_swap_lists_nothing_and_blocks_nothing(outputs, tmp_path, monkeypatch):
    replace = Path.replace

    def dying(self, target):
        if self.name == "list":
            raise SystemExit
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dying)
        with outputs.replacing(True) as stage:
            (stage / "list").write_text("new")
            (stage / "a1").write_text("new")
    assert not (tmp_path / "list").exists() and (tmp_path / "a1").read_text() == "new"
    with outputs.replacing(False) as stage:
        (stage / "list").write_text("newer")
    assert contents(tmp_path) == {"list": "newer", "mine": "old"}
