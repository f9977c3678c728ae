import numpy as np
import pytest

import nerf
from scene_search import InputError


def test_llff_axes_hidden_files_and_counts(tmp_path, save, grey):
    down, right, back = (0, 0, -1), (0, 1, 0), (1, 0, 0)
    row = [*np.column_stack([down, right, back, (5, 6, 7), (16, 32, 40)]).ravel(), 1, 9]
    np.save(tmp_path / "poses_bounds.npy", [row, row])
    for name in ("images_4/1.png", "images_4/2.PNG", "images_4/._1.png", "images_8/1.png"):
        save(tmp_path / name, grey())
    cameras = nerf.read_capture(tmp_path).cameras
    assert cameras.poses[0, :3].T.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0], [5, 6, 7]]
    assert cameras.focal[0].tolist() == [10, 10]
    save(tmp_path / "images_4" / "3.png", grey())
    with pytest.raises(InputError, match="2 poses, but 3 photos"):
        nerf.read_capture(tmp_path)
