import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import nerf
from nerf.capture.writing import write_transforms
from scene_search import InputError


def edit(capture, **top):
    path = capture / "transforms.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | top))


def posed(capture, overwrite=False):
    path = write_transforms(nerf.read_capture(capture), capture.with_name("posed"), overwrite)
    return json.loads(path.read_text()), nerf.read_capture(path)


def test_copies_keep_their_orientation_and_no_other_metadata(capture):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "secret"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    for path in capture.glob("*.jpg"):
        Image.open(path).copy().save(path, exif=exif, comment="secret", xmp=b"secret", quality=95)
    source, copy = nerf.read_capture(capture), posed(capture)[1]
    assert b"secret" in source.photos[0].path.read_bytes()
    assert not any(b"secret" in photo.path.read_bytes() for photo in copy.photos)
    assert np.allclose(copy.up, source.up) and copy.photos[0].quarter_turns == 1
    assert np.abs(copy.read(0).astype(int) - source.read(0)).mean() < 1


def test_masks_go_along_and_no_unmasked_copy_stays(capture):
    posed(capture)
    mask = np.full((100, 160), 255, np.uint8)
    mask[:, :80] = 0
    (capture / "masks").mkdir()
    Image.fromarray(mask).save(capture / "masks" / "photo_001.png")
    top, copy = posed(capture, overwrite=True)
    assert np.array_equal(copy.read(1), nerf.read_capture(capture).read(1))
    assert all("mask_path" in frame for frame in top["frames"])
    assert np.array_equal(Image.open(copy.photos[1].exclusion), 255 - mask)
    (file,) = capture.with_name("posed").glob("images/00001.*")
    assert not np.asarray(Image.open(file))[:, :80].any()


@pytest.mark.parametrize(
    ("lens", "stated", "absent"),
    [({"k1": 0.1, "k3": 0.01}, "p1 p2", ""), ({"k1": 0.1, "is_fisheye": True}, "k3 k4", "p1 p2")],
)
def test_instant_ngp_gets_its_lens_and_room_for_the_scene(capture, lens, stated, absent):
    edit(capture, test_filenames=["photo_003.jpg"], **lens)
    (top, copy), source = posed(capture), nerf.read_capture(capture)
    assert [top[name] for name in stated.split()] == [0, 0] and not top.keys() & absent.split()
    inside = top["scale"] * source.cameras.positions + top["offset"]
    assert top["aabb_scale"] in (16, 32, 64, 128)
    assert 4 * np.abs(inside - 0.5).max() < top["aabb_scale"] / 2
    assert np.allclose(copy.cameras.rays(), source.cameras.rays())
    assert np.allclose(copy.worlds.ngp, source.worlds.ngp)
    assert np.array_equal(copy.held_out, source.held_out)


def test_a_world_in_millimetres_is_fitted_to_the_cube(capture):
    frames = json.loads((capture / "transforms.json").read_text())["frames"]
    for frame in frames:
        for row in frame["transform_matrix"][:3]:
            row[3] *= 1000
    edit(capture, frames=frames)
    with pytest.warns(UserWarning, match="another scale"):
        top, copy = posed(capture)
    assert np.abs(top["scale"] * copy.cameras.positions + top["offset"] - 0.5).max() <= 1.001


def test_overwriting_spares_what_it_did_not_write_and_never_touches_the_capture(capture):
    posed(capture)
    folder = capture.with_name("posed")
    (folder / "masks").mkdir()
    mine = [folder / "images/20231.jpg", folder / "masks/00003.png"]
    for path in mine:
        Image.new("L", (160, 100)).save(path)
    assert not posed(capture, overwrite=True)[1].read(3).any()
    assert all(path.exists() for path in mine)
    shutil.rmtree(folder / "images")
    (folder / "images").symlink_to(capture)
    with pytest.raises(InputError, match="holds the capture itself"):
        posed(capture, overwrite=True)
