"""Fit the linear heads that `Quality` and `Composition` put on DINOv2-small.

Usage: python fit_heads.py PHOTOS OUT.safetensors

PHOTOS holds these Debian packages, unpacked with `dpkg-deb -x`: lomiri-wallpapers-16.04,
mate-backgrounds, plasma-workspace-wallpapers and opencv-doc. Their photos, and generated scenes,
are spoiled by known amounts. No capture that the benchmarks use is among them.

The amounts, their labels and the ridge penalties were all chosen by hand.
"""

import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from safetensors.numpy import save_file
from scipy import ndimage
from scipy.spatial.transform import Rotation

import nerf
from scene_search import Cameras, PoseSpace
from scene_search.geometry.cameras import Array
from scene_search.synthetic import Fair
from scorers.models.dino import DINO, Dino
from scorers.models.shared import Runtime
from scorers.visual.heads import head_inputs

Group = tuple[list[Array], Array]  # pictures (H, W, 3) of one thing, and a label for each

# Photos by a part of their path. Those of the first kind have a plain vertical.
UPRIGHT = """Wine_by aitzgorri friends_by life_by picosdeeuropa sunset_by seeding_by nature/Dune
    nature/Storm BytheWater ColdRipple EveningGlow Path/ data/aloeL data/building data/home
    data/leuvenA data/leuvenB data/messi5 data/squirrel data/baboon data/left.jpg data/blox"""
OTHERS = """Dragonfly Picture_0B Picture_1A greentock nature/Garden RainDrops YellowFlower
    ColorfulCups FallenLeaf Grey/ OneStandsOut data/aero1 data/board data/butterfly data/fruits
    data/stuff data/starry data/ela_original"""
PHOTO_SIDE = 1400
SIZES = [(224, 224), (336, 224), (224, 398), (300, 224)]

QUALITY_WINDOWS = 5  # of each photo
QUALITY_SEEDS = (50, 51)
QUALITY_AFTER_RAYS = {8_000: 0, 30_000: 0.1, 100_000: 0.25, 400_000: 0.45, 2_000_000: 0.7}
SHARP_CONTRAST = 0.15  # a picture whose strong edges step by this much may have quality 1
QUALITY_RIDGE = 0.1

LEVEL_WINDOWS = 16  # of each photo
LEVEL_SEEDS = range(50, 56)
LEVEL_VIEWS = 60  # of each generated scene
MOST_TILT = 25  # degrees
TILTED_BOUNDS = np.array([[0.91, 0.43], [0.43, 0.91]])  # its cosine and sine, rounded up
WHOLLY_TILTED = 12  # degrees, from which the label is 0
LEVEL_RIDGE = 0.3

ACROSS_GROUPS = 0.5  # how much differences between groups count, against those within one

rng = np.random.default_rng(0)


def read_photos(folder: str, names: str) -> list[Image.Image]:
    """Return the first JPEG in `folder` whose path holds each of the space-separated `names`."""
    files = [file for file in Path(folder).rglob("*.jpg") if "screenshot" not in file.name]
    photos = []
    for name in names.split():
        photo = Image.open(min(file for file in files if name in file.as_posix()))
        photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        photos.append(photo.convert("RGB"))
    return photos


def random_size() -> tuple[int, int]:
    """Return one of `SIZES`."""
    return SIZES[rng.integers(len(SIZES))]


def random_window(photo: Image.Image, size: tuple[int, int], degrees: float = 0.0) -> Image.Image:
    """Return a random part of `photo` at `size`, tilted by `degrees` and perhaps mirrored.

    A tilted part is chosen to stay inside the photo at any tilt up to `MOST_TILT`.
    """
    bounds = TILTED_BOUNDS @ size if degrees else np.array(size)
    scale = (np.array(photo.size) / bounds).min() * rng.uniform(0.6, 1)
    margin = bounds * scale / 2
    centre = rng.uniform(margin, photo.size - margin + 1e-6)
    tilted = photo.rotate(degrees, Image.Resampling.BICUBIC, center=tuple(centre))
    half = np.multiply(size, scale / 2)
    box = np.concatenate([centre - half, centre + half])
    part = tilted.crop(tuple(box)).resize(size, Image.Resampling.LANCZOS)
    return part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else part


def floats(image: Image.Image) -> Array:
    """Return `image` as (H, W, 3) from 0 to 1."""
    return np.asarray(image, np.float32) / 255


def smooth_noise(size: tuple[int, int], cells: int) -> Array:
    """Return noise (H, W) of this (width, height) `size`, with `cells` bumps along each side."""
    coarse = Image.fromarray(rng.standard_normal((cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))


def blurred(image: Image.Image, amount: float) -> Array:
    """Return `image` blurred by 0.3 to 6 pixels, for an `amount` from 0 to 1."""
    return floats(image.filter(ImageFilter.GaussianBlur(0.3 * 20**amount)))


def noisy(image: Image.Image, amount: float) -> Array:
    """Return `image` with noise of deviation 0.008 to 0.24, for an `amount` from 0 to 1."""
    pixels = floats(image)
    return (pixels + rng.normal(0, 0.008 * 30**amount, pixels.shape)).clip(0, 1)


def compressed(image: Image.Image, amount: float) -> Array:
    """Return `image` as a JPEG of quality 90 to 4, for an `amount` from 0 to 1."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=round(90 * (4 / 90) ** amount**1.3))
    return floats(Image.open(file))


def ghosted(image: Image.Image, amount: float) -> Array:
    """Return the mean of three warps of `image`, as surfaces at the wrong depth give.

    They move pixels by about 0.4 to 5, for an `amount` from 0 to 1.
    """
    channels = np.moveaxis(floats(image), 2, 0)
    copies = []
    for _ in range(3):
        shifts = [0.4 * 12**amount * smooth_noise(image.size, 12) for _ in range(2)]
        places = np.indices(channels.shape[1:]) + shifts
        warped = [ndimage.map_coordinates(c, places, order=1, mode="nearest") for c in channels]
        copies.append(np.dstack(warped))
    return np.mean(copies, axis=0)


def smeared(image: Image.Image, amount: float) -> Array:
    """Return `image` under patches of fog, as floaters and unseen space give.

    They cover a little to nearly all of it, for an `amount` from 0 to 1.
    """
    pixels = floats(image)
    patches = smooth_noise(image.size, rng.integers(3, 14))
    cover = (1.5 * patches + 4 * amount - 1.5).clip(0, 1)
    mottling = 0.03 * smooth_noise(image.size, 30)
    fog = floats(image.filter(ImageFilter.GaussianBlur(9))) + mottling[..., None]
    return (pixels + cover[..., None] * (fog - pixels)).clip(0, 1)


DISTORTIONS = (blurred, noisy, compressed, ghosted, smeared)


def cut_out(image: Image.Image) -> None:
    """Paint `image` white around a ragged disc, like an object on a plain background."""
    shape = image.size[::-1]
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5
    outside = np.hypot(y, x) + 0.06 * smooth_noise(image.size, 8) > 0.35
    image.paste("white", mask=Image.fromarray(outside))


def distorted_photos(photos: list[Image.Image]) -> Iterator[Group]:
    """Yield parts of `photos`, each whole and with every distortion, mild and strong."""
    for photo in photos * QUALITY_WINDOWS:
        size = np.multiply(random_size(), rng.choice([1, 1, 1.6])).astype(int)
        image = random_window(photo, tuple(size.tolist()))
        if rng.random() < 0.2:
            cut_out(image)
        mild_then_strong = np.repeat([0, 0.5], len(DISTORTIONS))
        amounts = (mild_then_strong + rng.uniform(0.02, 0.5, len(mild_then_strong))).tolist()
        pictures = [floats(image)]
        for distort, amount in zip(DISTORTIONS * 2, amounts, strict=True):
            pictures.append(distort(image, amount))
        # A picture with nothing sharp in it cannot be told from a smear.
        contrast = np.quantile(np.abs(np.diff(floats(image), axis=0)), 0.98)
        best = min(contrast / SHARP_CONTRAST, 1) ** 0.5
        yield pictures, best * (1 - np.array([0, *amounts]))


def undertrained_scenes() -> Iterator[Group]:
    """Yield views of generated scenes, each at several stages of training and then exact."""
    labels = np.array([*QUALITY_AFTER_RAYS.values(), 1])
    for seed in QUALITY_SEEDS:
        fair = Fair(seed, size=(384, 240))
        with tempfile.TemporaryDirectory() as folder:
            fair.photograph(folder)
            scenes = [nerf.train(folder, rays=rays) for rays in QUALITY_AFTER_RAYS]
        for camera in PoseSpace.around(fair.cameras).level(fair.cameras[::3]):
            views = [scene.render(camera) for scene in scenes] + [fair.still(camera)]
            yield [view.color[0] for view in views], labels


def random_tilts() -> tuple[Array, Array]:
    """Return a slight tilt and a plain one (2,) in degrees, and how level (2,) each is."""
    sizes = np.array([rng.uniform(0.1, 2), rng.uniform(7, MOST_TILT)])
    degrees = sizes * rng.choice([-1, 1], 2)
    return degrees, 1 - np.minimum(sizes / WHOLLY_TILTED, 1)


def tilted_photos(photos: list[Image.Image]) -> Iterator[Group]:
    """Yield parts of `photos`, each at two tilts."""
    for photo in photos * LEVEL_WINDOWS:
        tilts, labels = random_tilts()
        size = random_size()
        state = rng.bit_generator.state
        pictures = []
        for degrees in tilts:
            rng.bit_generator.state = state  # the same window
            pictures.append(floats(random_window(photo, size, degrees)))
        yield pictures, labels


def tilted_scenes() -> Iterator[Group]:
    """Yield views of things in generated scenes, each at two tilts, and some on white."""
    for seed in LEVEL_SEEDS:
        fair = Fair(seed)
        small_things = [thing for thing in fair.things if thing.radius < 3]
        for thing in rng.choice(small_things, LEVEL_VIEWS):
            bearing = rng.uniform(0, 2 * np.pi)
            direction = np.array([np.cos(bearing), np.sin(bearing), rng.uniform(0, 1.2)])
            position = thing.centre + direction * thing.radius * rng.uniform(2, 4)
            level = Cameras.look_at(position, thing.centre, size=random_size())[[0, 0]]
            tilts, labels = random_tilts()
            poses = level.poses.copy()
            poses[:, :3, :3] @= Rotation.from_euler("z", tilts[:, None], degrees=True).as_matrix()
            cameras = level.replace(poses=poses)
            color = fair.still(cameras).color
            if rng.random() < 0.3:
                color[fair.labels(cameras) != fair.things.index(thing)] = 1
            yield list(color), labels


def centred(groups: list[Array], mean: Array) -> Array:
    """Return `groups` joined, less their overall `mean` and part of each one's offset from it."""
    own_share = 1 - ACROSS_GROUPS
    return np.concatenate(
        [group - own_share * group.mean(axis=0) - ACROSS_GROUPS * mean for group in groups]
    )


def fit_head(dino: Dino, groups: Iterable[Group], ridge: float) -> Array:
    """Return the weights (K + 1,), with the bias last, that predict some pictures' labels.

    This is ridge regression on standardised features. What a picture shows differs only between
    groups, so counting those differences for less teaches the head to ignore it.

    Args:
        dino: the model whose features the head reads.
        groups: the pictures and their labels.
        ridge: the penalty on the weights, for each picture.
    """
    inputs = []
    labels = []
    for pictures, group_labels in groups:
        inputs.append(head_inputs(dino.embed(np.array(pictures, np.float32))))
        labels.append(group_labels)
    all_inputs = np.concatenate(inputs).astype(float)
    mean_input = all_inputs.mean(axis=0)
    deviation = all_inputs.std(axis=0) + 1e-9
    mean_label = np.concatenate(labels).astype(float).mean()
    x = centred(inputs, mean_input) / deviation
    y = centred(labels, mean_label)
    penalty = ridge * len(x) * np.eye(len(mean_input))
    weights = np.linalg.solve(x.T @ x + penalty, x.T @ y) / deviation
    return np.append(weights, mean_label - mean_input @ weights).astype(np.float32)


def main(folder: str, out: str) -> None:
    """Fit both heads to the photos in `folder`, and save them to the file `out`."""
    upright = read_photos(folder, UPRIGHT)
    others = read_photos(folder, OTHERS)
    dino = Dino(DINO, Runtime.of(None))
    by_quality = chain(distorted_photos(upright + others), undertrained_scenes())
    by_level = chain(tilted_photos(upright), tilted_scenes())
    heads = {
        "quality": fit_head(dino, by_quality, QUALITY_RIDGE),
        "level": fit_head(dino, by_level, LEVEL_RIDGE),
    }
    save_file(heads, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
