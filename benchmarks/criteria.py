"""Does each criterion measure what it claims?

Usage: python criteria.py DATA SCENES [CHECK ...]

SCENES holds fox.scene, bonsai.scene, fern.scene and lego.scene, trained with `--holdout 8`. The
checks are saliency, quality, composition, match, presence and speed; by default, all of them.
"""

import io
import json
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

import nerf
import scorers
from nerf.capture.capture import flatten
from scene_search import Cameras, PoseSpace, Survey, Views, search
from scene_search.synthetic import Fair
from scorers.imaging.pictures import resized
from scorers.matching.aligning import at_side
from scorers.things.spheres import outline

CAPTURES = ("fox", "bonsai", "fern", "lego")
data, scenes = map(Path, sys.argv[1:3])


@cache
def load(name):
    return nerf.load(scenes / f"{name}.scene")


@cache
def held_out(name, count, side=224):
    """Up to `count` photos that were not trained on, as (camera, colour on white, alpha)."""
    test = nerf.read_capture(data / name).split(8)[1]
    test = test.downscaled(test.cameras.size[0].min() / side)
    chosen = np.unique(np.linspace(0, len(test) - 1, count).astype(int))
    photos = [test.read(i) for i in chosen]
    pairs = zip(test.cameras[chosen], photos, strict=True)
    return [(camera, flatten(rgba, np.ones(3))[0], rgba[..., 3] / 255) for camera, rgba in pairs]


def views_of(images):
    images = np.asarray(images)
    return Views(Cameras([np.eye(4)] * len(images), 100, images.shape[2:0:-1]), images)


def targets(name):
    own = Path(__file__).parent / "targets" / f"{name}.json"
    return json.loads((own if own.exists() else data / name / "targets.json").read_text())[
        "present"
    ]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def saliency():
    scorer, rng, scores = scorers.Saliency(), np.random.default_rng(0), []
    backdrops = [held_out(name, 7, 500) for name in CAPTURES[:3]]
    for i, (_, color, alpha) in enumerate(held_out("lego", 25) * 2):
        photo = backdrops[i % 3][rng.integers(len(backdrops[i % 3]))][1]
        y, x = rng.integers(np.subtract(photo.shape[:2], 224))
        image = color + (1 - alpha[..., None]) * (photo[y : y + 224, x : x + 224] - 1)
        scores.append(iou(scorer.mask(views_of([image]))[0], alpha > 0.5))
    print(f"IoU with lego's alpha, over parts of real photos: {np.mean(scores):.3f}")
    ours, truths = [], []
    for path in sorted((data / "bonsai" / "masks_gt").iterdir()):
        photo = Image.open(data / "bonsai" / "images" / f"{path.stem}.JPG").resize((336, 224))
        truths.append(np.asarray(Image.open(path).convert("L").resize((336, 224), 0)) > 0)
        ours.append(iou(scorer.mask(views_of([photo]))[0], truths[-1]))
    radius = np.hypot(*(np.indices((224, 336)) - [[[112]], [[168]]]))
    blob = max(np.mean([iou(radius < r, truth) for truth in truths]) for r in range(20, 140, 4))
    print(f"IoU with bonsai's masks: {np.mean(ours):.3f}; the best centred disc: {blob:.3f}")
    shade = np.linspace(0.9, 1, 224)[:, None, None] + rng.normal(0, 0.01, (224, 224, 1))
    walls = [np.full((224, 224, 3), 0.8), shade * [0.8, 0.75, 0.7], shade * [0.3, 0.4, 0.5]]
    print(f"Blank walls: at most {scorer(views_of(walls)).max():.3f}")


def quality():
    def jpeg(image, level):
        image.save(file := io.BytesIO(), "JPEG", quality=level)
        return Image.open(file)

    scorer, rng = scorers.Quality(), np.random.default_rng(0)
    ladders, wins = {name: [] for name in ("blur", "noise", "JPEG", "under-training")}, []
    for name in CAPTURES:
        capture = nerf.read_capture(data / name)
        downscale = capture.cameras.size[0].min() / 224
        rays = 160_000, 500_000, 1_200_000, 3_000_000
        fields = [nerf.train(capture, rays=n, downscale=downscale, holdout=8) for n in rays]
        for camera, color, _ in held_out(name, 8):
            image = Image.fromarray(views_of([color]).to_uint8()[0])
            blurs = [image.filter(ImageFilter.GaussianBlur(r)) for r in (0, 0.5, 1, 2, 3, 5)]
            grain = rng.standard_normal(color.shape)
            steps = [
                blurs,
                [(color + s * grain).clip(0, 1) for s in (0, 0.02, 0.04, 0.08, 0.15, 0.25)],
            ]
            steps.append([image] + [jpeg(image, level) for level in (70, 40, 20, 10, 5)])
            steps.append([field.render(camera).color[0] for field in (load(name), *fields[::-1])])
            for figures, images in zip(ladders.values(), steps, strict=True):
                scores = scorer(views_of(images))
                figures.append(spearmanr(-scores, range(len(scores)))[0])
            wins += list(scorer(views_of([color])) > scores[1:])
    for name, figures in ladders.items():
        print(f"Spearman along {name}: {np.mean(figures):.3f} over {len(figures)} ladders")
    print(f"A photo beats its under-trained render in {np.mean(wins):.1%} of {len(wins)} pairs")


def spoiled_shots(name, count=16):
    """Stills from photos' own poses where the subject is whole: as taken, cut, tilted and lost."""
    scene, subject, rng = load(name), targets(name)[0], np.random.default_rng(0)
    cameras = at_side(scene.cameras.replace(distortion=0), 224)
    place, fill = outline(cameras, np.array(subject["centre"]), subject["radius"])
    whole = np.flatnonzero((np.abs(place - 0.5).max(axis=1) < 0.22) & (fill < 1.1))
    for i in rng.permutation(whole)[:count]:
        camera, sign, axis = cameras[i], rng.choice([-1, 1]), rng.choice(2, p=[0.75, 0.25])
        shift = np.eye(2)[axis] * (0.5 + sign / 2 - place[i]) * camera.size
        tilted, turn = camera.poses.copy(), rng.choice([-1, 1]) * rng.uniform(12, 25)
        tilted[:, :3, :3] @= Rotation.from_euler("z", turn, degrees=True).as_matrix()
        shots = [camera, camera.replace(principal=camera.principal + shift)]
        shots += [camera.replace(poses=tilted), camera.replace(focal=camera.focal * 0.16 / fill[i])]
        yield scene.still(Cameras.concatenate(shots))


def composition():
    scorer = scorers.Composition()
    wins = {name: [(s := scorer(v))[0] > s[1:] for v in spoiled_shots(name)] for name in CAPTURES}
    for name, rows in (*wins.items(), ("all", sum(wins.values(), []))):
        cut, tilted, lost = np.mean(rows, axis=0)
        print(
            f"{name}: {np.mean(rows):.1%} of {np.size(rows)} pairs; "
            f"cut {cut:.0%}, tilted {tilted:.0%}, lost {lost:.0%}"
        )


def match(names=("fox", "bonsai"), budget=1000):
    for name in names:
        scene, rows = load(name), []
        places = scene.cameras.positions
        spread = np.linalg.norm(places - places.mean(axis=0), axis=1).mean()
        for truth, color, _ in held_out(name, 10):
            scorer = scorers.Match(color, lens=truth)
            options = {"fov": truth.fov[0, 1], "roll": (-45, 45), "resolution": 64, "starts": 16}
            result = search(scene, scorer, budget=budget, top=1, **options)
            found = Cameras.concatenate([result.cameras[0], scene.cameras])
            turns = Rotation.from_matrix(found.rotations @ truth.rotations[0].T).magnitude()
            moves = np.linalg.norm(found.positions - truth.positions, axis=1) / spread
            errors = np.column_stack([np.degrees(turns), 100 * moves])
            rows.append([errors[0], errors[1 + errors[1:].max(axis=1).argmin()]])
        for label, errors in zip(
            ("Match", "nearest training pose"), np.swapaxes(rows, 0, 1), strict=True
        ):
            print(
                f"{name}, {label}: {(errors < 2).all(axis=1).sum()} of {len(errors)} within 2° and "
                "2%; median {:.2f}° and {:.2f}%".format(*np.median(errors, axis=0))
            )


def presence():
    for seed in (0, 1):
        fair, path = Fair(seed), scenes / f"plain_fair{seed}.scene"
        if not path.exists():
            with tempfile.TemporaryDirectory() as photos:
                nerf.train(fair.photograph(photos), rays=5_000_000, downscale=2).save(path)
        scene = nerf.load(path)
        space = PoseSpace.around(scene.cameras, up=scene.up, size=(240, 160), zoom=(1, 5))
        survey, names = Survey.of(scene, space), np.array([t.name for t in fair.things])
        cameras = space.sample(600, np.random.default_rng(0))
        cameras = cameras[np.flatnonzero(survey.scene.coverage(cameras) > 0.8)[:120]]
        views, labels = scene.render(cameras), fair.labels(cameras)
        pixels = np.array(
            [np.bincount(each.ravel() + 1, minlength=len(names) + 1)[1:] for each in labels]
        )
        for prompt, kinds in ("a tree", ["tree"]), ("a person", ["visitor", "waldo"]):
            shown = pixels[:, np.isin(names, kinds)]
            count = scorers.Count(prompt).prepare(survey)
            things = scorers.Count(prompt).locate(survey).things
            exact = (shown >= 40).sum(axis=1)
            print(
                f"fair {seed}, {prompt}: located {len(things)} of {shown.shape[1]}; Count "
                f"has Spearman {spearmanr(count(views), exact)[0]:.2f} with the exact count, and "
                f"is off by {np.abs(count(views) - exact).mean():.1f} of {exact.mean():.1f}"
            )
        for kind in scorers.Include, scorers.Exclude:
            scorer = kind("a tree").prepare(survey)
            passed, shown = scorer(views) >= scorer.passing, pixels[:, names == "tree"].sum(axis=1)
            right = shown > 200 if kind is scorers.Include else shown == 0
            print(f"  {kind.__name__}: right in {right[passed].sum()} of {passed.sum()} passed")


def speed():
    import open_clip
    import torch
    from transformers import AutoImageProcessor, AutoModel

    def timed(call):
        """The least of three passes, in milliseconds an image, and the scores."""
        runs = []
        for _ in range(3):
            began = time.perf_counter()
            scores = [call(views[i : i + 8]) for i in range(0, len(views), 8)]
            runs.append(1000 * (time.perf_counter() - began) / len(views))
        return min(runs), scores

    photos = [resized(color, 224, 224) for name in CAPTURES for _, color, _ in held_out(name, 13)]
    views = views_of(photos[:32])
    clip, _, prepare = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    dino, processor = (
        c.from_pretrained("facebook/dinov2-small") for c in (AutoModel, AutoImageProcessor)
    )
    with torch.inference_mode():
        pictures = lambda batch: [Image.fromarray(image) for image in batch.to_uint8()]  # noqa: E731
        on_clip = timed(lambda v: clip.encode_image(torch.stack([*map(prepare, pictures(v))])))[0]
        on_dino = timed(lambda v: dino(**processor(pictures(v), return_tensors="pt")))[0]
    makers = {"Text": lambda **options: scorers.Text("a fox", **options)}
    makers |= {name: getattr(scorers, name) for name in ("Saliency", "Quality", "Composition")}
    for name, make in makers.items():
        plain = on_clip if name == "Text" else on_dino
        exact = np.concatenate(timed(make(precision="float32"))[1])
        for precision in ("auto", "int8"):
            scorer = make(precision=precision)
            ours, scores = timed(scorer)
            print(
                f"{name}, {scorer.settings['precision']}: {ours:.1f} ms, {ours / plain:.2f} of the "
                f"library's {plain:.1f}; Spearman {spearmanr(exact, np.concatenate(scores))[0]:.3f}"
            )


if __name__ == "__main__":
    for check in sys.argv[3:] or [
        "saliency",
        "quality",
        "composition",
        "match",
        "presence",
        "speed",
    ]:
        print(f"# {check}", flush=True)
        globals()[check]()
