"""Fit the linear heads that `Quality` and `Composition` put on DINOv2-small.

Usage: python fit_heads.py PHOTOS OUT.safetensors

PHOTOS holds these Debian packages, unpacked with `dpkg-deb -x`: lomiri-wallpapers-16.04,
mate-backgrounds, plasma-workspace-wallpapers and opencv-doc. Their photos, and generated scenes,
are spoiled by known amounts. No capture that the benchmarks use is among them.
"""

import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from safetensors.numpy import save_file
from scipy import ndimage
from scipy.spatial.transform import Rotation

import nerf
from scene_search import Cameras, PoseSpace
from scene_search.synthetic import Fair
from scorers.models.dino import DINO, Dino
from scorers.models.shared import Runtime
from scorers.visual.heads import inputs

# Photos by a part of their path. Those of the first kind have a plain vertical.
UPRIGHT = """Wine_by aitzgorri friends_by life_by picosdeeuropa sunset_by seeding_by nature/Dune
    nature/Storm BytheWater ColdRipple EveningGlow Path/ data/aloeL data/building data/home
    data/leuvenA data/leuvenB data/messi5 data/squirrel data/baboon data/left.jpg data/blox"""
OTHERS = """Dragonfly Picture_0B Picture_1A greentock nature/Garden RainDrops YellowFlower
    ColorfulCups FallenLeaf Grey/ OneStandsOut data/aero1 data/board data/butterfly data/fruits
    data/stuff data/starry data/ela_original"""
SHAPES = [(224, 224), (336, 224), (224, 398), (300, 224)]
rng = np.random.default_rng(0)


def read(folder, names):
    files = [f for f in Path(folder).rglob("*.jpg") if "screenshot" not in f.name]
    photos = [Image.open(min(f for f in files if n in f.as_posix())) for n in names.split()]
    for photo in photos:
        photo.thumbnail((1400, 1400))
    return [photo.convert("RGB") for photo in photos]


def window(photo, size, degrees=0.0):
    """A random part of a photo that stays inside it when turned by up to 25 degrees."""
    bounds = np.abs([[0.91, 0.43], [0.43, 0.91]]) @ size if degrees else np.array(size)
    scale = (np.array(photo.size) / bounds).min() * rng.uniform(0.6, 1)
    centre = rng.uniform(bounds * scale / 2, photo.size - bounds * scale / 2 + 1e-6)
    turned = photo.rotate(degrees, Image.Resampling.BICUBIC, center=tuple(centre))
    half = np.multiply(size, scale / 2)
    part = turned.crop((*(centre - half), *(centre + half))).resize(size, Image.Resampling.LANCZOS)
    return part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else part


def floats(image):
    return np.asarray(image, np.float32) / 255


def patchy(shape, cells):
    coarse = Image.fromarray(rng.standard_normal((cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize(shape[::-1], Image.Resampling.BICUBIC))


def spoil(image, kind, amount):
    """One of five distortions, by an `amount` from 0 to 1."""
    pixels = floats(image)
    shape = pixels.shape[:2]
    blurred = floats(image.filter(ImageFilter.GaussianBlur(0.3 * 20**amount)))
    if kind == "noise":
        return (pixels + rng.normal(0, 0.008 * 30**amount, pixels.shape)).clip(0, 1)
    if kind == "jpeg":
        image.save(data := io.BytesIO(), "JPEG", quality=round(90 * (4 / 90) ** amount**1.3))
        return floats(Image.open(data))
    if kind == "ghosts":  # surfaces at the wrong depth
        shifts = (0.4 * 12**amount * patchy(shape, 12) for _ in range(6))
        grids = (np.indices(shape) + [next(shifts), next(shifts)] for _ in range(3))
        warp = partial(ndimage.map_coordinates, order=1, mode="nearest")
        return np.mean([np.dstack([warp(pixels[..., c], g) for c in range(3)]) for g in grids], 0)
    if kind == "smears":  # floaters and unseen space
        cover = (1.5 * patchy(shape, rng.integers(3, 14)) + 4 * amount - 1.5).clip(0, 1)[..., None]
        fog = (
            floats(image.filter(ImageFilter.GaussianBlur(9))) + 0.03 * patchy(shape, 30)[..., None]
        )
        return (pixels + cover * (fog - pixels)).clip(0, 1)
    return blurred


def quality_groups(photos):
    """Pictures of one thing, each with its quality."""
    for photo in photos * 5:
        size = np.multiply(SHAPES[rng.integers(4)], rng.choice([1, 1, 1.6])).astype(int)
        image = window(photo, tuple(size.tolist()))
        if rng.random() < 0.2:  # an object on a plain background
            y, x = np.indices(size[::-1]) / size[::-1, None, None] - 0.5
            outside = np.hypot(y, x) + 0.06 * patchy(y.shape, 8) > 0.35
            image.paste("white", mask=Image.fromarray(outside))
        kinds = ["blur", "noise", "jpeg", "ghosts", "smears"] * 2
        amounts = (np.repeat([0, 0.5], 5) + rng.uniform(0.02, 0.5, 10)).tolist()
        # A picture with nothing sharp in it cannot be told from a smear.
        top = min(np.quantile(np.abs(np.diff(floats(image), axis=0)), 0.98) / 0.15, 1) ** 0.5
        spoiled = [spoil(image, *pair) for pair in zip(kinds, amounts, strict=True)]
        yield [floats(image), *spoiled], top * (1 - np.array([0, *amounts]))
    for seed in (50, 51):
        fair, ladder = Fair(seed, size=(384, 240)), [8e3, 3e4, 1e5, 4e5, 2e6]
        with tempfile.TemporaryDirectory() as folder:
            fair.photograph(folder)
            scenes = [nerf.train(folder, rays=int(rays)) for rays in ladder]
        for camera in PoseSpace.around(fair.cameras).level(fair.cameras[::3]):
            views = [scene.render(camera) for scene in scenes] + [fair.still(camera)]
            yield [view.color[0] for view in views], np.array([0, 0.1, 0.25, 0.45, 0.7, 1])


def level_groups(photos):
    """Pictures of one thing, each with how level it is."""

    def turns():
        degrees = np.array([rng.uniform(0.1, 2), rng.uniform(7, 25)]) * rng.choice([-1, 1], 2)
        return degrees, 1 - np.minimum(np.abs(degrees) / 12, 1)

    for photo in photos * 16:
        (degrees, level), size = turns(), SHAPES[rng.integers(4)]
        state, pictures = rng.bit_generator.state, []
        for turn in degrees:
            rng.bit_generator.state = state  # the same window
            pictures.append(floats(window(photo, size, turn)))
        yield pictures, level
    for seed in range(50, 56):
        fair = Fair(seed)
        for thing in rng.choice([t for t in fair.things if t.radius < 3], 60):
            turn, rise = rng.uniform(0, 2 * np.pi), rng.uniform(0, 1.2)
            offset = np.array([np.cos(turn), np.sin(turn), rise]) * thing.radius * rng.uniform(2, 4)
            size, (degrees, level) = SHAPES[rng.integers(4)], turns()
            camera = Cameras.look_at(thing.centre + offset, thing.centre, size=size)[[0, 0]]
            poses = camera.poses.copy()
            poses[:, :3, :3] @= Rotation.from_euler("z", degrees[:, None], degrees=True).as_matrix()
            cameras = camera.replace(poses=poses)
            color = fair.still(cameras).color
            if rng.random() < 0.3:
                color[fair.labels(cameras) != fair.things.index(thing)] = 1
            yield list(color), level


def embed(name, groups):
    dino = Dino(DINO, Runtime.of(None))
    return [(inputs(dino.embed(np.array(pictures, np.float32))), y) for pictures, y in groups]


def fit(groups, ridge, across):
    """Ridge regression, in which differences between groups count `across` as much as within."""
    x, y = (np.concatenate(part).astype(float) for part in zip(*groups, strict=True))
    mean, deviation = x.mean(axis=0), x.std(axis=0) + 1e-9
    rows = np.concatenate([a - (1 - across) * a.mean(axis=0) - across * mean for a, _ in groups])
    wanted = np.concatenate([b - (1 - across) * b.mean() - across * y.mean() for _, b in groups])
    rows /= deviation
    weights = np.linalg.solve(rows.T @ rows + ridge * len(x) * np.eye(len(mean)), rows.T @ wanted)
    return np.append(weights / deviation, y.mean() - mean @ (weights / deviation)).astype("f4")


if __name__ == "__main__":
    upright, others = read(sys.argv[1], UPRIGHT), read(sys.argv[1], OTHERS)
    heads = {
        "quality": fit(embed("quality", quality_groups(upright + others)), 0.1, 0.5),
        "level": fit(embed("level", level_groups(upright)), 0.3, 0.5),
    }
    save_file(heads, sys.argv[2])
