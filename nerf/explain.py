"""Pictures that explain how a scene renders. Each is a matplotlib Figure: call `savefig`."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from nerf.capture import Capture
from nerf.capture.capture import flatten
from nerf.fitting.budget import decibels
from nerf.scene import Scene
from scene_search.geometry.cameras import Array, Cameras, unit


def ray_samples(scene: Scene, camera: Cameras, pixel: ArrayLike) -> list[tuple[Array, Array]]:
    """World points (S, 3) and weights (S,) along one camera's ray through `pixel` (x, y).

    There is a pair for each pass: coarse and then fine for `classic`, and one for other models.
    """
    direction = unit(camera.directions(np.reshape(pixel, (1, 2)))[0, 0])
    origin, frame = camera.positions[0], scene.frame
    passes = scene.field.samples(frame.points(origin), direction @ frame.axes)
    return [(origin + t[:, None] * frame.scale * direction, weights) for t, weights in passes]


def plot_rays(scene: Scene, camera: Cameras, pixels: ArrayLike) -> Figure:
    """The view with `pixels` (P, 2) marked, their rays' samples in 3D, and the samples' weights."""
    figure = Figure(figsize=(15, 5), layout="constrained")
    picture, weights_axes = figure.add_subplot(131), figure.add_subplot(133)
    space: Any = figure.add_subplot(132, projection="3d")
    height, width = camera.shape
    picture.imshow(scene.render(camera).color[0], extent=(0, width, height, 0))
    rays = [ray_samples(scene, camera, pixel) for pixel in np.atleast_2d(pixels)]
    origin = camera.positions[0]
    surfaces = [np.linalg.norm(p[w.argmax()] - origin) for *_, (p, w) in rays if w.sum() > 0.5]
    reach = 1.5 * max(surfaces, default=scene.info["subject_distance"])
    for i, (pixel, passes) in enumerate(zip(np.atleast_2d(pixels), rays, strict=True)):
        picture.plot(*pixel, "o", color=f"C{i}", markeredgecolor="white")
        for k, (points, weights) in enumerate(passes):
            coarse = k < len(passes) - 1
            distances = np.linalg.norm(points - origin, axis=1)
            near = distances < reach
            label = None if i else "coarse" if coarse else "fine" if k else "samples"
            style: Any = {"color": f"C{i}", "marker": "x" if coarse else "o", "label": label}
            level = (points[near] - origin) @ scene.frame.axes
            space.scatter(*level.T, s=6 + 300 * weights[near], **style)
            weights_axes.plot(distances[near], weights[near], ls=":" if coarse else "-", **style)
    space.scatter(0, 0, 0, color="black", marker="^", s=80, label="camera")
    space.set(title="Samples, sized by weight", aspect="equal")
    space.legend()
    picture.set(title="Chosen rays", xticks=[], yticks=[])
    weights_axes.set(title="Weights", xlabel="distance from the camera")
    return figure


def plot_photo(scene: Scene, capture: Capture, index: int) -> Figure:
    """A photo of `capture` beside the field's prediction of it, the error and the depth."""
    view = scene.render(capture.cameras[index])
    photo, counted = flatten(capture.read(index), scene.background)
    squares = np.square(view.color[0] - photo).mean(axis=-1) * counted
    score = decibels(float(squares.sum() / max(counted.sum(), 1)))
    assert view.depth is not None and view.opacity is not None
    depth = np.ma.masked_where(view.opacity[0] < 0.5, view.depth[0])
    near, far = np.percentile(depth.compressed(), [1, 98]) if depth.count() else (0, 1)
    panels: dict[str, tuple[Array, dict[str, Any]]] = {
        "Photo": (photo.clip(0, 1), {}),
        f"Prediction, {score:.1f} dB": (view.color[0], {}),
        "Error": (np.sqrt(squares), {"cmap": "magma", "vmin": 0, "vmax": 0.25}),
        "Depth": (depth, {"cmap": "viridis_r", "vmin": near, "vmax": far}),
    }
    height, width = counted.shape
    figure = Figure(figsize=(15, 0.5 + min(3.4 * height / width, 7)), layout="constrained")
    for axes, (title, (image, style)) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        shown = axes.imshow(image, **style)
        axes.set(title=title, xticks=[], yticks=[])
        if style:
            figure.colorbar(shown, ax=axes, shrink=0.7)
    return figure
