"""Pictures that explain how a scene renders. Each is a matplotlib Figure: call `savefig`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from nerf.capture.capture import Capture, flatten
from nerf.fitting.budget import decibels
from nerf.scene import Scene
from scene_search.geometry.cameras import Array, Cameras, unit

Passes = list[tuple[Array, Array]]  # for each pass of one ray, points (S, 3) and weights (S,)

# Chosen by hand, as are the figures' sizes and styles.
_SOLID = 0.5  # a ray with this much opacity has met a surface
_PAST_SURFACE = 1.5  # samples are drawn out to this many times the farthest surface
_WORST_ERROR = 0.25  # the top of the scale of colour error
_DEPTH_PERCENTILES = (1, 98)  # the ends of the scale of depth


def ray_samples(scene: Scene, camera: Cameras, pixel: ArrayLike) -> Passes:
    """Return the world points (S, 3) and weights (S,) at which one ray is sampled.

    There is a pair for each pass: coarse and then fine for `classic`, and one for other models.

    Args:
        scene: the scene to sample.
        camera: one camera.
        pixel: the (x, y) that the ray goes through.
    """
    frame = scene.frame
    origin = camera.positions[0]
    direction = unit(camera.directions(np.reshape(pixel, (1, 2)))[0, 0])
    passes = scene.field.samples(frame.points(origin), direction @ frame.axes)
    return [
        (origin + distances[:, None] * frame.scale * direction, weights)
        for distances, weights in passes
    ]


def plot_rays(scene: Scene, camera: Cameras, pixels: ArrayLike) -> Figure:
    """Draw a view with some pixels marked, their rays' samples in 3D, and the samples' weights.

    Args:
        scene: the scene to render.
        camera: one camera.
        pixels: (P, 2) as x, y.
    """
    figure = Figure(figsize=(15, 5), layout="constrained")
    picture = figure.add_subplot(131)
    weight_plot = figure.add_subplot(133)
    space: Any = figure.add_subplot(132, projection="3d")
    height, width = camera.shape
    picture.imshow(scene.render(camera).color[0], extent=(0, width, height, 0))

    origin = camera.positions[0]
    marked = np.atleast_2d(pixels)
    rays = [ray_samples(scene, camera, pixel) for pixel in marked]
    farthest = max(_surface_distances(rays, origin), default=scene.info["subject_distance"])
    for i, ((x, y), passes) in enumerate(zip(marked, rays, strict=True)):
        color = f"C{i}"
        picture.plot(x, y, "o", color=color, markeredgecolor="white")
        names = ["samples"] if len(passes) == 1 else ["coarse", "fine"]
        for name, (points, weights) in zip(names, passes, strict=True):
            distances = np.linalg.norm(points - origin, axis=1)
            drawn = distances < _PAST_SURFACE * farthest
            upright = (points[drawn] - origin) @ scene.frame.axes
            marker, line = ("x", ":") if name == "coarse" else ("o", "-")
            style: Any = {"color": color, "marker": marker, "label": name if i == 0 else None}
            space.scatter(*upright.T, s=6 + 300 * weights[drawn], **style)
            weight_plot.plot(distances[drawn], weights[drawn], linestyle=line, **style)

    space.scatter(0, 0, 0, color="black", marker="^", s=80, label="camera")
    space.set(title="Samples, sized by weight", aspect="equal")
    space.legend()
    picture.set(title="Chosen rays", xticks=[], yticks=[])
    weight_plot.set(title="Weights", xlabel="distance from the camera")
    return figure


def _surface_distances(rays: list[Passes], origin: Array) -> list[float]:
    """Return, for each ray that meets a surface, how far away its heaviest final sample is."""
    distances = []
    for passes in rays:
        points, weights = passes[-1]
        if weights.sum() > _SOLID:
            distances.append(float(np.linalg.norm(points[weights.argmax()] - origin)))
    return distances


def plot_photo(scene: Scene, capture: Capture, index: int) -> Figure:
    """Draw a photo beside the field's prediction of it, the error and the depth.

    Args:
        scene: the scene to render.
        capture: photos in the same world, whether or not the scene was trained on them.
        index: which of them.
    """
    view = scene.render(capture.cameras[index])
    photo, counted = flatten(capture.read(index), scene.background)
    squares = np.where(counted, np.square(view.color[0] - photo).mean(axis=-1), 0)
    score = decibels(float(squares.sum() / max(counted.sum(), 1)))
    assert view.depth is not None and view.opacity is not None
    depth = np.ma.masked_where(view.opacity[0] < _SOLID, view.depth[0])
    near, far = np.percentile(depth.compressed(), _DEPTH_PERCENTILES) if depth.count() else (0, 1)
    panels: dict[str, tuple[Array, dict[str, Any]]] = {
        "Photo": (photo.clip(0, 1), {}),
        f"Prediction, {score:.1f} dB": (view.color[0], {}),
        "Error": (np.sqrt(squares), {"cmap": "magma", "vmin": 0, "vmax": _WORST_ERROR}),
        "Depth": (depth, {"cmap": "viridis_r", "vmin": near, "vmax": far}),
    }
    height, width = counted.shape
    figure = Figure(figsize=(15, 0.5 + min(3.4 * height / width, 7)), layout="constrained")
    for axes, (title, (image, scale)) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        drawing = axes.imshow(image, **scale)
        axes.set(title=title, xticks=[], yticks=[])
        if scale:
            figure.colorbar(drawing, ax=axes, shrink=0.7)
    return figure
