"""Structure from motion: all that calls pycolmap. It runs as a script, in a process of its own.

Usage: solver.py SCRATCH OUT THREADS. It reads SCRATCH/small/LENS/NUMBER.jpg, writes the model to
the folder OUT and its figures to SCRATCH/report.json, and prints its progress in percent.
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

Array = NDArray[Any]

# Every number here was chosen by hand, COLMAP's options included.
# Matching. More features and pairs pose harder captures, more slowly.
_FEATURES = 2048  # in each photo
_FOLLOWING = 3  # each photo is matched with this many of the next ones,
_ALIKE = 8  # with this many of those that look most like it,
_STRIDES = 16  # and with those one and two strides on, where this many span the capture

# The visual words by which photos look alike.
_WORDS = 32
_KMEANS_ROUNDS = 5
_SAMPLED_PHOTOS = 16  # the words are found in about this many photos' worth of descriptors
_MIN_DESCRIPTORS = 256  # with fewer in that sample, there is nothing to match

# Refusing a pan.
_MIN_INLIERS = 40  # a pair with fewer matches is no evidence either way
_PANNED_SHARE = 0.97

# Evening out exposure.
_LEVEL_REDUCTION = 4  # a point's level is the mean of a square with this side
_DARKEST = 25  # levels from here
_BRIGHTEST = 235  # to here are taken to be unclipped
_EXPOSURE_ROUNDS = 200

# Progress in percent when features are extracted, and when they are matched.
_EXTRACTED = 25
_MATCHED = 50


def solve(scratch: Path, out: Path, threads: int) -> dict[str, Any]:
    """Pose the photos, write their model if there is one, and return the report.

    Args:
        scratch: holds the photos in `small`, and takes the working files.
        out: the folder for the model.
        threads: how many COLMAP may use.

    Returns:
        `gains`: by the number of each posed photo, the factor that evens out its exposure.
        `panned`: whether the photos show no depth, in which case none is posed.
    """
    database = scratch / "features.db"
    photos = scratch / "small"
    pycolmap.set_random_seed(0)
    _extract_features(database, photos, threads)
    print(_EXTRACTED, flush=True)
    count = _match_features(database, scratch / "pairs.txt", threads)
    if _is_panned(database):
        return {"gains": {}, "panned": True}
    models = _reconstruct(database, photos, scratch / "models", count, threads)
    if not models:
        return {"gains": {}, "panned": False}
    model = max(models, key=lambda each: each.num_reg_images())
    _refine(model)
    model.write(out)
    return {"gains": _exposure_gains(model, photos), "panned": False}


def _extract_features(database: Path, photos: Path, threads: int) -> None:
    options = pycolmap.FeatureExtractionOptions(num_threads=threads)
    options.sift.max_num_features = _FEATURES
    pycolmap.extract_features(
        database,
        photos,
        camera_mode=pycolmap.CameraMode.PER_FOLDER,
        reader_options=pycolmap.ImageReaderOptions(camera_model="RADIAL"),
        extraction_options=options,
    )


def _match_features(path: Path, pairs_file: Path, threads: int) -> int:
    """Match the promising pairs in the database at `path`, and return the number of photos."""
    with pycolmap.Database.open(path) as database:
        images = sorted(database.read_all_images(), key=lambda image: int(Path(image.name).stem))
        descriptors = [np.array(database.read_descriptors(image.image_id).data) for image in images]
    pairs = _choose_pairs(descriptors)
    pairs_file.write_text("".join(f"{images[i].name} {images[j].name}\n" for i, j in pairs))
    pycolmap.match_image_pairs(
        path,
        pycolmap.FeatureMatchingOptions(num_threads=threads),
        pycolmap.ImportedPairingOptions(match_list_path=pairs_file),
    )
    return len(images)


def _choose_pairs(descriptors: list[Array]) -> list[tuple[int, int]]:
    """Return the pairs of photos worth matching, from each one's (F, 128) SIFT descriptors.

    Neighbours in time chain the capture together, strides give it wider baselines, and photos
    that look alike close its loops. The number of pairs grows only linearly with the photos.
    """
    count = len(descriptors)
    thinning = 1 + count // _SAMPLED_PHOTOS
    sample = np.concatenate([rows[::thinning] for rows in descriptors]).astype(np.float32)
    if len(sample) < _MIN_DESCRIPTORS:
        return []
    words, _ = kmeans2(sample, _WORDS, _KMEANS_ROUNDS, minit="points", rng=0)
    summaries = _vlad(descriptors, words)
    stride = 1 + count // _STRIDES
    pairs = set()
    for i, by_likeness in enumerate(np.argsort(-summaries @ summaries.T, axis=1)):
        following = range(i + 1, count)[:_FOLLOWING]
        strided = range(i + stride, count, stride)[:2]
        not_adjacent = by_likeness[np.abs(by_likeness - i) > _FOLLOWING]
        alike = not_adjacent[:_ALIKE].tolist()
        pairs |= {(min(i, j), max(i, j)) for j in (*following, *strided, *alike)}
    return sorted(pairs)


def _vlad(descriptors: list[Array], words: Array) -> Array:
    """Return one unit vector for each photo, such that photos that look alike have close ones.

    This is VLAD, the vector of locally aggregated descriptors: each descriptor's offset from its
    nearest word is added to that word's sum. The sums are normalised, joined and normalised again.
    """
    sums = np.zeros((len(descriptors), *words.shape), np.float32)
    for photo_sums, rows in zip(sums, descriptors, strict=True):
        if len(rows):
            nearest, _ = vq(rows.astype(np.float32), words)
            np.add.at(photo_sums, nearest, rows - words[nearest])
    return _unit(_unit(sums).reshape(len(descriptors), -1))


def _is_panned(path: Path) -> bool:
    """Return whether nearly every matched pair is one picture warped, so that none shows depth."""
    with pycolmap.Database.open(path) as database:
        _, geometries = database.read_two_view_geometries()
    pairs = [pair for pair in geometries if len(pair.inlier_matches) >= _MIN_INLIERS]
    warp = int(pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC)
    warped = sum(int(pair.config) == warp for pair in pairs)
    return warped > _PANNED_SHARE * len(pairs)


def _reconstruct(database: Path, photos: Path, folder: Path, count: int, threads: int) -> list[Any]:
    """Return the models that COLMAP's incremental mapper makes of `count` matched photos."""
    registered = iter(range(count))

    def print_progress() -> None:
        done = next(registered, count)
        print(_MATCHED + (100 - _MATCHED) * done // count, flush=True)

    # Bundle adjustment is rare and loose here, for speed, since `_refine` follows.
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
    folder.mkdir()
    models = pycolmap.incremental_mapping(
        database, photos, folder, options, next_image_callback=print_progress
    )
    return list(models.values())


def _refine(model: Any) -> None:
    """Bundle-adjust a whole model in place, with a robust loss and free principal points."""
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    options.ceres.solver_options.max_num_iterations = 25
    pycolmap.bundle_adjustment(model, options)


def _exposure_gains(model: Any, photos: Path) -> dict[str, float]:
    """Return, by each posed photo's number, the factor that brings it to the median exposure.

    The log of a point's grey level in a photo is modelled as the point's shade plus the photo's
    exposure. Alternating least squares finds both, from the levels that are not clipped.
    """
    images = [model.images[i] for i in model.reg_image_ids()]
    photo, point_ids, level = _observations(images, photos).T
    _, point = np.unique(point_ids, return_inverse=True)
    unclipped = (level > _DARKEST) & (level < _BRIGHTEST)
    weight = unclipped + 1e-6  # what is only ever seen clipped still has a mean
    log_level = np.log(level + 1.0)
    exposure = np.zeros(len(images))
    for _ in range(_EXPOSURE_ROUNDS):
        shade = _group_means(point, log_level - exposure[photo], weight)
        exposure = _group_means(photo, log_level - shade[point], weight)
    gains = np.exp(np.median(exposure) - exposure)
    return {Path(image.name).stem: gain for image, gain in zip(images, gains, strict=True)}


def _observations(images: list[Any], photos: Path) -> Array:
    """Return (M, 3) integers: an index in `images`, a 3D point's id, and its grey level there."""
    rows = []
    for index, image in enumerate(images):
        with Image.open(photos / image.name) as file:
            grey = np.asarray(file.convert("L").reduce(_LEVEL_REDUCTION))
        height, width = grey.shape
        for point in image.points2D:
            if point.has_point3D():
                x, y = np.clip(point.xy // _LEVEL_REDUCTION, 0, (width - 1, height - 1)).astype(int)
                rows.append((index, point.point3D_id, grey[y, x]))
    return np.array(rows, np.int64)


def _group_means(groups: Array, values: Array, weights: Array) -> Array:
    return np.bincount(groups, values * weights) / (np.bincount(groups, weights) + 1e-30)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-30)


def _main(scratch: str, out: str, threads: str) -> None:
    report = solve(Path(scratch), Path(out), int(threads))
    Path(scratch, "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    _main(*sys.argv[1:])
