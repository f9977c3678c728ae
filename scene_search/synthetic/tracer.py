"""An exact ray tracer for textured solids, lit by one sun. Colour does not depend on the view."""

import math

import numpy as np

from scene_search.geometry.cameras import Array, Cameras, pixel_centres
from scene_search.support.threads import cores, parallel
from scene_search.synthetic import kernels
from scene_search.synthetic.solids import Solid, bounding_boxes

_RAYS_PER_JOB = 1 << 18  # chosen by hand; it bounds the memory of a job's directions


class Tracer:
    """Traces rays among `solids`. It never changes, so any number of threads may share one."""

    def __init__(self, solids: list[Solid]) -> None:
        low, high = bounding_boxes(solids)
        self._solids = np.array([kernels.solid_row(solid) for solid in solids])
        self._nodes = np.array(_hierarchy(low, high, np.arange(len(solids))))

    def trace(self, cameras: Cameras) -> tuple[Array, Array, Array]:
        """Trace a ray through the centre of each pixel of N `cameras`.

        Returns:
            Colour (N, H, W, 3), z-depth (N, H, W), and the owner (N, H, W) of the solid that is
            seen. The sky has infinite depth, and -1 as its owner.
        """
        count = len(cameras)
        height, width = cameras.shape
        out = np.empty((count, height, width, kernels.CHANNELS), np.float32)
        bands_to_fill_cores = math.ceil(cores() / max(count, 1))
        bands = max(bands_to_fill_cores, height * width // _RAYS_PER_JOB)

        def trace_band(index: int) -> None:
            i, band = divmod(index, bands)
            rows = slice(band * height // bands, (band + 1) * height // bands)
            band_out = out[i, rows].reshape(-1, kernels.CHANNELS)
            self._fill(band_out, cameras[i], pixel_centres(rows, width))

        parallel(trace_band, range(count * bands))
        return out[..., :3], out[..., kernels.DEPTH], out[..., kernels.OWNER].astype(int)

    def colors(self, camera: Cameras, pixels: Array) -> Array:
        """Return the (P, 3) colours that one `camera` sees at `pixels` (P, 2)."""
        out = np.empty((len(pixels), kernels.CHANNELS), np.float32)
        step = min(len(pixels) // cores() + 1, _RAYS_PER_JOB)
        parts = [slice(first, first + step) for first in range(0, len(pixels), step)]
        parallel(lambda part: self._fill(out[part], camera, pixels[part]), parts)
        return out[:, :3]

    def _fill(self, out: Array, camera: Cameras, pixels: Array) -> None:
        origin = tuple(camera.positions[0])
        kernels.shade(self._solids, self._nodes, origin, camera.directions(pixels)[0], out)


def _hierarchy(low: Array, high: Array, members: Array) -> list[list[float]]:
    """Return a tree of bounding boxes over some solids, as the rows that the kernels read.

    Args:
        low: (N, 3) a corner of every solid's box.
        high: (N, 3) the opposite corner.
        members: the indices of the solids under this node.
    """
    box = [*low[members].min(axis=0), *high[members].max(axis=0)]
    if len(members) == 1:
        return [[*box, 1, members[0]]]
    first, second = _cheapest_split(low, high, members)
    below = _hierarchy(low, high, first) + _hierarchy(low, high, second)
    return [[*box, len(below) + 1, -1], *below]


def _cheapest_split(low: Array, high: Array, members: Array) -> tuple[Array, Array]:
    """Split some solids in two, by the surface area heuristic.

    A ray meets a box in proportion to its area, and then pays for what is inside. So a group costs
    its area times its count. Every cut is tried, in order of x, y and z, and also of size, which
    parts the ground and the walls from what stands among them.
    """

    def prefix_costs(order: Array) -> Array:
        sides = np.maximum.accumulate(high[order]) - np.minimum.accumulate(low[order])
        areas = (sides * np.roll(sides, 1, axis=1)).sum(axis=1)
        counts = np.arange(len(order)) + 1
        return (areas * counts)[:-1]

    keys = np.column_stack([low + high, (high - low).max(axis=1)])[members]
    orders = members[np.argsort(keys, axis=0, kind="stable").T]
    costs = np.array([prefix_costs(order) + prefix_costs(order[::-1])[::-1] for order in orders])
    key, last = np.unravel_index(costs.argmin(), costs.shape)
    return orders[key, : last + 1], orders[key, last + 1 :]
