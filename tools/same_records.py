"""Show that a change leaves behaviour alone: one seed must give the same numbers in two checkouts.

Usage: python same_records.py write OUT.json [CASE ...]    with PYTHONPATH set to a checkout
       python same_records.py compare BEFORE.json AFTER.json

It uses only names that the manual shows, so one copy runs against any checkout. Set
SCENE_SEARCH_DATA to include the cases on real captures. Everything runs on one thread, where
training is repeatable to the bit.
"""

import os

os.environ |= {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import json
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import nerf
import scorers
from scene_search import Cameras, PoseSpace, search, tour
from scene_search.bench import bench, quick_suite
from scene_search.synthetic import Fair, portrait
from scorers import Blend, Function, Require

SMALL = {"size": (96, 64), "resolution": 32}
STRATEGIES = [
    "scout",
    "egps",
    "pibs",
    "grs",
    "pan",
    "nevergrad:CMA",
    "nevergrad:OnePlusOne",
    "optuna:tpe",
]
WORK = tempfile.TemporaryDirectory()


def described(result):
    """A search as plain data: its log as saved, its views, and its words."""
    folder = result.save(tempfile.mkdtemp(dir=WORK.name))
    log = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    listing = json.loads((folder / "result.json").read_text())
    del listing["seconds"], listing["versions"]
    return {"log": log, "listing": listing}


def sampled(views):
    """Some pixels of each layer of a render."""
    layers = [views.color, views.depth, views.opacity]
    return [layer.ravel()[::17].tolist() for layer in layers if layer is not None]


@cache
def fair():
    return Fair(1, photos=24, size=(320, 200))


@cache
def square():
    return Fair(0, photos=8)


@cache
def photos():
    return Fair(1, photos=24, size=(160, 100)).photograph(Path(WORK.name) / "photos")


def strategies():
    for name in STRATEGIES:
        yield described(search(fair(), np.std, strategy=name, budget=60, zoom=(1, 3), **SMALL))
    yield described(search(fair(), np.std, budget=300, roll=(-20, 20), seed=3, **SMALL))
    yield described(search(fair(), np.mean, budget=40, raw=True, **SMALL))
    narrow = PoseSpace.around(fair().cameras, up=fair().up, **SMALL).scaled(position=0.5)
    yield described(search(fair(), np.std, budget=40, space=narrow))


def combinations():
    contrast = Function(np.std)
    brightness = Function(np.mean)
    flat = Function(lambda image: 1, name="flat")
    near = Require(scorers.Distance(9, 0.3))
    for scorer in (
        2 * contrast - brightness,
        Blend(2 * contrast - brightness, flat),
        Blend(contrast, brightness) + Require(scorers.Visible((0, 0, 2))) + near,
        contrast + Require(brightness, at_most=0.5) + 0.1 * scorers.Hidden((1, 1, 0)),
        scorers.Visible((9.9, 9.9, 9)) + contrast,
    ):
        for budget in 12, 80:
            yield described(search(fair(), scorer, budget=budget, **SMALL))


def finding():
    trees = scorers.find(square(), "a tree", size=(160, 90), views=2)
    yield described(trees)
    yield described(scorers.find(square(), "a tree", like=trees.cameras[0], fill=0.01))
    yield described(scorers.find(square(), "an aeroplane"))
    yield described(scorers.find(square(), picture=portrait(), size=(64, 64)))
    contrast = Function(np.std)
    for scorer in (
        contrast + Require(scorers.Include("a tree")) + Require(scorers.Exclude("a barrel")),
        contrast + Require(scorers.Include("an aeroplane")),
        scorers.Count("a tree", most=8),
        Blend(scorers.Text("a red barrel"), scorers.Object("a tree"), contrast),
    ):
        yield described(search(square(), scorer, budget=100, **SMALL))


def visual():
    for kind in scorers.Saliency, scorers.Quality, scorers.Composition:
        yield described(search(fair(), kind(), budget=24, starts=6, size=(160, 100)))


def matching():
    space = PoseSpace.around(fair().cameras, up=fair().up, resolution=64, roll=(-20, 20))
    truth = space.cameras(space.points(fair().cameras[2]) + (0.01, -0.015, 0.05, 0.005, 0.05, 0.1))
    target = fair().render(truth)
    for scorer in scorers.Match(target.color[0]), scorers.MatchDepth(target.depth[0]):
        yield described(search(fair(), scorer, space=space, budget=60, starts=4, top=1))


def benching():
    results = bench(quick_suite([0])[:2], ["scout", "egps", "nevergrad:PSO"], budgets=(20, 60))
    yield {name: array.tolist() for name, array in results.figures.items() if name != "seconds"}
    yield results.starts.tolist()


def touring():
    shots = tour(fair(), fair().cameras[[0, 12, 5]], seconds=4, fps=10)
    yield shots.cameras.poses.tolist()
    for name in "transforms", "nerfstudio", "ngp", "gltf":
        yield json.loads(shots.export(name, Path(WORK.name) / name).read_text())


def training():
    for model, rays in ("fast", 1_500_000), ("ngp", 20_000), ("classic", 5_000):
        scene = nerf.train(photos(), model=model, rays=rays, holdout=8)
        yield [scene.info["psnr"], sampled(scene.still(scene.cameras[1]))]
        if model == "ngp":
            yield sampled(scene.bake(leaves=50_000).render(scene.cameras[1]))


def real():
    if not (data := os.environ.get("SCENE_SEARCH_DATA")):
        return
    scene = nerf.train(Path(data) / "fox", rays=1_000_000, downscale=8, holdout=8)
    yield described(search(scene, np.std, budget=40, **SMALL))
    yield sampled(scene.still(scene.cameras[1]))
    for name in "biker.spz", "biker.compressed.ply", "chair.splat":
        splats = nerf.load(Path(data) / "splats" / name)
        camera = Cameras(splats.cameras.poses[3], 80, (64, 64))
        yield [splats.up.tolist(), splats.cameras.poses.tolist(), sampled(splats.render(camera))]


CASES = strategies, combinations, finding, visual, matching, benching, touring, training, real


def write(out, *names):
    warnings.simplefilter("ignore")
    written = {}
    for case in CASES:
        if case.__name__ in names or not names:
            began = time.process_time()
            written |= {f"{case.__name__} {i}": data for i, data in enumerate(case())}
            print(f"{case.__name__}: {time.process_time() - began:.1f} s", flush=True)
    Path(out).write_text(json.dumps(written))


def leaves(value, place=""):
    """Every number and text in some JSON, by its place."""
    if not isinstance(value, dict | list):
        return {place: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {p: leaf for key, item in items for p, leaf in leaves(item, f"{place}/{key}").items()}


def compare(before_file, after_file):
    before = json.loads(Path(before_file).read_text())
    after = json.loads(Path(after_file).read_text())
    differing = 0
    for name in after:
        old = leaves(before[name])
        new = leaves(after[name])
        changed = [place for place in old | new if repr(old.get(place)) != repr(new.get(place))]
        differing += bool(changed)
        print(f"{name}: {len(changed)} of {len(old)} values differ")
        for place in changed[:3]:
            print(f"    {place}: {old.get(place)!r} became {new.get(place)!r}")
    print(f"{len(after) - differing} of {len(after)} cases are identical.")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit({"write": write, "compare": compare}[sys.argv[1]](*sys.argv[2:]))
