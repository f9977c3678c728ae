"""Structure from motion: all that calls pycolmap. It runs as a script, in a process of its own.

Usage: solver.py FOLDER THREADS. It reads FOLDER/small/LENS/NUMBER.jpg, writes the model to
FOLDER/kept and its figures to FOLDER/report.json, and prints its progress in percent.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.vq import kmeans2, vq

_FEATURES = 2048
_FOLLOWING, _ALIKE = 3, 8  # each photo is matched with the next few, and the few most like it


def solve(work: Path, threads: int) -> dict[str, Any]:
    database, photos = work / "features.db", work / "small"
    pycolmap.set_random_seed(0)
    extraction = pycolmap.FeatureExtractionOptions(num_threads=threads)
    extraction.sift.max_num_features = _FEATURES
    pycolmap.extract_features(
        database,
        photos,
        camera_mode=pycolmap.CameraMode.PER_FOLDER,
        reader_options=pycolmap.ImageReaderOptions(camera_model="RADIAL"),
        extraction_options=extraction,
    )
    print(25, flush=True)
    pairs, count = _pairs(database)
    (work / "pairs.txt").write_text(pairs)
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=threads),
        pycolmap.ImportedPairingOptions(match_list_path=work / "pairs.txt"),
    )
    if _panned(database):
        return {"gains": {}, "panned": True}
    steps = iter(range(count))
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        min_model_size=8,
        init_num_trials=30,
        extract_colors=False,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-5,
        ba_local_function_tolerance=1e-3,
        ba_local_max_refinements=1,
    )
    (work / "models").mkdir()
    models = pycolmap.incremental_mapping(
        database,
        photos,
        work / "models",
        options,
        next_image_callback=lambda: print(50 + 50 * next(steps, count) // count, flush=True),
    )
    if not models:
        return {"gains": {}}
    model = max(models.values(), key=lambda each: each.num_reg_images())
    adjustment = pycolmap.BundleAdjustmentOptions(refine_principal_point=True)
    adjustment.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    adjustment.ceres.solver_options.max_num_iterations = 25
    pycolmap.bundle_adjustment(model, adjustment)
    model.write(work / "kept")
    return {"gains": _gains(model, photos)}


def _pairs(path: Path) -> tuple[str, int]:
    """The pairs worth matching, by VLAD descriptors, and the number of photos."""
    with pycolmap.Database.open(path) as database:
        images = sorted(database.read_all_images(), key=lambda image: int(Path(image.name).stem))
        each = [np.array(database.read_descriptors(image.image_id).data) for image in images]
    sample = np.concatenate([rows[:: 1 + len(images) // 16] for rows in each]).astype(np.float32)
    if len(sample) < 256:
        return "", len(images)
    words = kmeans2(sample, 32, 5, minit="points", rng=0)[0]
    summaries = np.zeros((len(images), *words.shape), np.float32)
    for summary, rows in zip(summaries, each, strict=True):
        if len(rows):
            nearest = vq(rows.astype(np.float32), words)[0]
            np.add.at(summary, nearest, rows - words[nearest])
    flat = _unit(_unit(summaries).reshape(len(images), -1))
    pairs = set()
    for i, order in enumerate(np.argsort(-flat @ flat.T, axis=1)):
        others = [*range(i + 1, len(images))][:_FOLLOWING]
        others += [*range(i, len(images), len(images) // 16 + 1)][1:3]  # for a wider baseline
        others += order[np.abs(order - i) > _FOLLOWING][:_ALIKE].tolist()
        pairs |= {(min(i, j), max(i, j)) for j in others}
    return "".join(f"{images[i].name} {images[j].name}\n" for i, j in sorted(pairs)), len(images)


def _panned(path: Path) -> bool:
    """Whether nearly every matched pair is one picture warped, so that none shows depth."""
    kinds = pycolmap.TwoViewGeometryConfiguration
    with pycolmap.Database.open(path) as database:
        pairs = [g for g in database.read_two_view_geometries()[1] if len(g.inlier_matches) >= 40]
    flat = sum(int(pair.config) == int(kinds.PLANAR_OR_PANORAMIC) for pair in pairs)
    return flat > 0.97 * len(pairs)


def _gains(model: Any, photos: Path) -> dict[str, float]:
    """By each posed photo's number, the gain that evens out its exposure."""
    images, sightings = [model.images[i] for i in model.reg_image_ids()], []
    for number, image in enumerate(images):
        seen = [point for point in image.points2D if point.has_point3D()]
        with Image.open(photos / image.name) as file:
            grey = np.asarray(file.convert("L").reduce(4))
        for point in seen:
            x, y = np.clip(point.xy // 4, 0, np.subtract(grey.shape[::-1], 1)).astype(int)
            sightings.append((number, point.point3D_id, grey[y, x]))
    photo, ids, level = np.array(sightings, np.int64).T
    point = np.unique(ids, return_inverse=True)[1]

    # Each log level is a point's plus a photo's.
    weight, level = ((level > 25) & (level < 235)) + 1e-6, np.log(level + 1.0)
    exposure = np.zeros(len(images))
    for _ in range(200):
        shade = _mean(point, level - exposure[photo], weight)
        exposure = _mean(photo, level - shade[point], weight)
    gains = np.exp(np.median(exposure) - exposure)
    return {Path(image.name).stem: gain for image, gain in zip(images, gains, strict=True)}


def _mean(groups: NDArray[Any], values: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    return np.bincount(groups, values * weights) / (np.bincount(groups, weights) + 1e-30)


def _unit(rows: NDArray[Any]) -> NDArray[Any]:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-30)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "report.json").write_text(json.dumps(solve(folder, int(sys.argv[2]))))
