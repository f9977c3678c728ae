"""The `fast` field: its training schedule and its compact stored form."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nerf.budget import Budget
from nerf.fast import growth
from nerf.fast.learn import Loss, Steps, learn
from nerf.fast.octree import COLOR_SQUARES, DENSITY_SQUARES, Octree
from nerf.fast.render import ray_samples, render
from nerf.fast.simd import kernel
from nerf.rays import Rays
from scene_search._threads import cores, parallel
from scene_search.cameras import Array, Cameras
from scene_search.errors import InputError

_BATCH = 4096
_RAYS_PER_LEAF = 50  # the finished tree has a leaf for every so many training rays
_LAST_RESHAPE = 0.75  # of the budget

# Stored vertices: colour and log density in fixed point, and view dependence on a square law.
_FIXED_POINT, _VIEW_RANGE = 512, 4.0


class FastField:
    """A sparse octree of density and view-dependent colour, trained and rendered on the CPU."""

    kind = "fast"

    def __init__(self, tree: Octree | None = None) -> None:
        if tree is not None:
            self.tree = tree

    @classmethod
    def restore(cls, arrays: dict[str, Array]) -> FastField:
        tree, base, view = Octree(arrays["keys"]), arrays["base"], arrays["view"]
        count = len(tree.vertices)
        if (base.shape, view.shape) != ((count, 4), (count, 9)):
            raise InputError("its vertices do not fit its octree")
        _convert(_unpack, tree.vertices, base, view)
        return cls(tree)

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        count = len(self.tree.vertices)
        base, view = np.empty((count, 4), np.int16), np.empty((count, 9), np.int8)
        _convert(_pack, self.tree.vertices, base, view)
        return {}, {"keys": self.tree.keys, "base": base, "view": view}

    def copy(self) -> FastField:
        return self.restore(self.state()[1])

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        return render(self.tree, cameras, background)

    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        return [ray_samples(self.tree, origin, direction)]

    def round_off(self) -> None:
        """Round the vertices as saving does, so that a scene renders the same once reopened."""
        arrays = self.state()[1]
        _convert(_unpack, self.tree.vertices, arrays["base"], arrays["view"])

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Alternate between a sweep of learning and reshaping the tree."""
        if not hasattr(self, "tree"):
            self.tree = growth.first_tree(rays.cameras, rays.distances, K["th"])
        rng, one = np.random.default_rng(seed), np.ones(1, bool)
        # Compile the kernels before the clock starts.
        learn(
            self.tree, rays.draw(0, rng), rays.background, Loss(0, 0, 0), _steps(0), rays.feedback
        )
        Octree(self.tree.keys[:1]).refined(one, one, one)

        with budget:
            focused_at = 0
            while budget.running:
                self._sweep(rays, budget, rng)
                if budget.fraction < K["last"]:
                    spent = budget.earlier_rays + budget.rays
                    leaves = (
                        budget.planned_rays
                        / K["rpc"]
                        * min(K["c0"] + (budget.progress / K["last"]) ** K["gp"], 1)
                    )
                    self.tree = growth.reshape(
                        self.tree, leaves, min(spent / 2e6, 1, K["f0"] + budget.progress * K["fr"])
                    )
                    self.tree.vertices[:, DENSITY_SQUARES : COLOR_SQUARES + 1 : 4] *= 0.05
                if budget.running and budget.rays - focused_at > 2 * len(rays.feedback):
                    rays.focus(K["focus"])
                    focused_at = budget.rays
        self.round_off()

    def _sweep(self, rays: Rays, budget: Budget, rng: np.random.Generator) -> None:
        """Learn from enough rays to judge every leaf, one region of the scene at a time."""
        regions = self.tree.leaves // K["reg"] + 1
        repeats = round(max(150_000, K["round"] * self.tree.leaves) / (regions * _BATCH) + 0.5)
        size = min(_BATCH, int(max(150_000, K["round"] * self.tree.leaves) / (regions * repeats)))
        loss = Loss(
            opacity=K["woa"] if rays.transparent else K["wo"],
            distortion=K["wd"] * min(1, K["w0"] + budget.progress * K["fr"]),
            agreement=K["wp"],
        )

        def work(steps: Steps, job: tuple[int, np.random.Generator]) -> tuple[int, float]:
            batch = rays.draw(size, job[1], job[0], regions)
            return len(batch), learn(self.tree, batch, rays.background, loss, steps, rays.feedback)

        order = rng.permutation(regions * repeats) % regions
        for first in range(0, len(order), 12 * cores()):
            some = order[first : first + 12 * cores()]
            jobs = zip(some, rng.spawn(len(some)), strict=True)
            count, error = np.sum(parallel(partial(work, _steps(budget.progress)), jobs), axis=0)
            budget.spend(int(count), error / (3 * count + 1))
            if not budget.running:
                return


K = dict(
    gp=1,
    f0=1,
    w0=1,
    fr=2,
    th=0.2,
    last=0.75,
    rpc=50,
    c0=0.1,
    focus=0.7,
    reg=10000,
    round=1.5,
    woa=0.3,
    wo=0.02,
    wd=0.02,
    wp=0.01,
    end=0.3,
    lc=1.0,
    lsh=0.3,
    ls=2.5,
    sm=0.004,
    pw=1,
    near=0.7,
)


def _steps(progress: float) -> Steps:
    rate = K["end"] ** progress ** K["pw"]
    return Steps(
        K["lc"] * rate,
        K["lsh"] * rate,
        K["ls"] * rate,
        K["sm"] * rate,
        forgetting=0.01,
        near=K["near"],
    )


def _convert(convert: Callable[..., None], *tables: Array) -> None:
    parts = zip(*(np.array_split(table, cores()) for table in tables), strict=True)
    parallel(lambda part: convert(*part), parts)


@kernel
def _pack(vertices: Array, base: Array, view: Array) -> None:
    for i in range(len(vertices)):
        for k in range(4):
            base[i, k] = np.rint(min(max(vertices[i, k] * _FIXED_POINT, -32767), 32767))
        for k in range(9):
            value = vertices[i, 4 + k + k // 3] / _VIEW_RANGE
            view[i, k] = np.rint(np.copysign(127 * np.sqrt(min(abs(value), 1)), value))


@kernel
def _unpack(vertices: Array, base: Array, view: Array) -> None:
    for i in range(len(vertices)):
        for k in range(4):
            vertices[i, k] = base[i, k] * np.float32(1 / _FIXED_POINT)
        for k in range(9):
            value = np.float32(view[i, k])
            vertices[i, 4 + k + k // 3] = value * abs(value) * np.float32(_VIEW_RANGE / 127**2)
