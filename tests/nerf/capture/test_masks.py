import numpy as np
import pytest

import nerf


@pytest.mark.parametrize("name", ["masks/b.png", "masks/b.jpg.png", "masks_4/B.JPG"])
def test_a_folder_of_masks_is_used_beside_any_poses(tmp_path, name, save, grey, describe):
    row = [*np.column_stack([[0, -1, 0], [1, 0, 0], [0, 0, 1], (0, 0, 0), (4, 8, 9)]).ravel(), 1, 9]
    np.save(tmp_path / "poses_bounds.npy", [row, row])
    for path, level in {"images/a.jpg": 100, "images/b.jpg": 100, name: 0}.items():
        save(tmp_path / path, grey(level))
    for capture in nerf.read_capture(tmp_path), describe(tmp_path, ["images/a", "images/b"]):
        assert [capture.read(i)[..., 3].max() for i in range(2)] == [255, 0]
    (tmp_path / name).rename((tmp_path / name).with_stem("other"))
    with pytest.warns(UserWarning, match="no mask is used"):
        nerf.read_capture(tmp_path)


def test_colmaps_masks_may_lie_beside_a_folder_of_any_name(tmp_path, save, grey):
    for name in ("shots/a.png", "masks/a.png.png"):
        save(tmp_path / name, grey())
    (model := tmp_path / "shots/sparse/0").mkdir(parents=True)
    (model / "cameras.txt").write_text("1 PINHOLE 8 4 6 6 4 2\n")
    (model / "images.txt").write_text("1 1 0 0 0 0 0 0 1 a.png\n\n")
    assert nerf.read_capture(tmp_path / "shots").photos[0].mask == tmp_path / "masks/a.png.png"
