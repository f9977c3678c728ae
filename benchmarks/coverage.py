"""Does coverage rank views by their true error?

Usage: python coverage.py DATA OUT

Real captures are trained on the photos from one end of the walk, less every 8th, so that the
held-out photos range from well covered to barely seen. The generated scene is compared with its
exact renders from random cameras. Trained scenes are kept in OUT.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import nerf
from nerf.capture.capture import flatten
from scene_search import OpenScene, PoseSpace
from scene_search.protocols.coverage import TRUST
from scene_search.synthetic import Fair

data, out = map(Path, sys.argv[1:])


def trained(name, make):
    if not (path := out / f"{name}.scene").exists():
        make().save(path)
    return nerf.load(path)


def report(name, scene, cameras, truths):
    pairs = zip(cameras, truths, strict=True)
    errors = np.array([np.square(scene.render(c).color[0] - truth).mean() for c, truth in pairs])
    coverage, decibels = OpenScene(scene).coverage(cameras), -10 * np.log10(errors)
    trusted = coverage >= TRUST
    print(
        f"{name}: Spearman {spearmanr(coverage, -errors)[0]:.2f} over {len(errors)} views; "
        f"{trusted.sum()} trusted, at {decibels[trusted].mean():.1f} dB; "
        f"the rest at {decibels[~trusted].mean():.1f} dB"
    )


for name, downscale in ("fox", 8), ("bonsai", 4), ("lego", 8):
    capture = nerf.read_capture(data / name).split(0)[0].downscaled(downscale)
    spread = capture.cameras.positions - capture.cameras.positions.mean(axis=0)
    along = spread @ np.linalg.svd(spread, full_matrices=False)[2][0]
    kept = (along < np.median(along)) & (np.arange(len(along)) % 8 > 0)
    training, test = capture[np.flatnonzero(kept)], capture[np.flatnonzero(~kept)]
    scene = trained(name, lambda: nerf.train(training, rays=6_000_000, downscale=1))  # noqa: B023
    truths = [flatten(test.read(i), scene.background)[0] for i in range(len(test))]
    report(name, scene, test.cameras, truths)

for seed in (0, 1):
    fair = Fair(seed, decoys=3)
    with tempfile.TemporaryDirectory() as photos:
        scene = trained(
            f"fair{seed}",
            lambda: nerf.train(fair.photograph(photos), rays=5_000_000, downscale=2),  # noqa: B023
        )
    space = PoseSpace.around(scene.cameras, up=scene.up, size=(160, 100), zoom=(1, 3))
    cameras = space.scaled(angles=2).sample(200, np.random.default_rng(seed))
    report(f"fair {seed}", scene, cameras, fair.still(cameras).color)
