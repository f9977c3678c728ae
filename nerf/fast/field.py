"""The `fast` field and its training schedule."""

from __future__ import annotations

import math

import numpy as np

from nerf.fast import growth
from nerf.fast.learn import Loss, Steps, learn
from nerf.fast.octree import COLOR_SQUARES, DENSITY_SQUARES, Octree
from nerf.fast.packing import pack, unpack
from nerf.fast.render import ray_samples, render
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from scene_search.geometry.cameras import Array, Cameras
from scene_search.support.threads import cores, parallel

_BATCH = 4096
_RAYS_PER_LEAF = 40  # the finished tree has a leaf for every so many training rays
_PIXELS_PER_LEAF = 10  # and no more than this allows: a finer one fits the photos' noise
_LAST_RESHAPE, _TRIM = 0.75, 0.85  # shares of the budget
_REGION = 10_000  # leaves whose cells and vertices stay in cache together


class FastField:
    """A sparse octree of density and view-dependent colour, trained and rendered on the CPU."""

    kind = "fast"

    def __init__(self, tree: Octree | None = None) -> None:
        if tree is not None:
            self.tree = tree

    @classmethod
    def restore(cls, arrays: dict[str, Array]) -> FastField:
        tree = Octree(arrays["keys"])
        unpack(tree.vertices, arrays["base"], arrays["view"])
        return cls(tree)

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        base, view = pack(self.tree.vertices)
        return {}, {"keys": self.tree.keys, "base": base, "view": view}

    def copy(self, device: str | None) -> FastField:
        return self.restore(self.state()[1])

    def untrained(self, device: str | None, seed: int) -> FastField:
        return FastField()

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        return render(self.tree, cameras, background)

    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        return [ray_samples(self.tree, origin, direction)]

    def round_off(self) -> None:
        """Round the vertices as saving does, so that a scene renders the same once reopened."""
        unpack(self.tree.vertices, *pack(self.tree.vertices))

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Alternate sweeps of learning with reshaping the tree, then trim it and settle."""
        if resumed := hasattr(self, "tree"):
            growth.restore_doubt(self.tree, rays.cameras, rays.distances)
        else:
            # A finer start finds more thin things, but only a long run can afford it.
            angle = np.clip(0.2 * (3e6 / budget.expected_rays(2e5 * cores())) ** 0.25, 0.1, 0.3)
            self.tree = growth.first_tree(rays.cameras, rays.distances, angle)
        rng, one = np.random.default_rng(seed), np.ones(1, bool)
        most_leaves = max(len(rays.pixels) / _PIXELS_PER_LEAF, 200_000)
        # Compile the kernels before the clock starts.
        learn(
            self.tree,
            rays.draw(0, rng),
            rays.background,
            *_schedule(rays, budget, 0),
            rays.feedback,
        )
        Octree(self.tree.keys[:1]).refined(one, one, one)

        # A resumed tree has lost its optimiser's state, and regains it in gentle steps.
        pace = 0.1 if resumed else 1.0
        with budget:
            focused_at, trimmed, crossed = budget.rays, budget.fraction > _TRIM, 100.0
            while budget.running:
                # Enough rays to judge every leaf: fewer while each still crosses many.
                total = max(150_000, self.tree.leaves * min(1.5, 40 / crossed))
                crossed = self._sweep(rays, total, pace, budget, rng)
                pace = 1.0
                if budget.fraction < _LAST_RESHAPE:
                    share = min(0.1 + budget.progress / _LAST_RESHAPE, 1)
                    leaves = share * min(budget.planned_rays / _RAYS_PER_LEAF, most_leaves)
                    self.tree = growth.reshape(self.tree, leaves, _firmness(budget))
                    self.tree.vertices[:, DENSITY_SQUARES : COLOR_SQUARES + 1 : 4] *= 0.05
                elif _TRIM < budget.fraction < 0.98 and not trimmed:
                    self.tree, trimmed = growth.trim(self.tree), True
                if budget.running and budget.rays - focused_at > 2 * len(rays.feedback):
                    rays.focus(0.7)
                    focused_at = budget.rays
        self.round_off()

    def _sweep(
        self, rays: Rays, total: float, pace: float, budget: Budget, rng: np.random.Generator
    ) -> float:
        """Learn from `total` rays, a region of the scene at a time. Returns the samples a ray."""
        regions = self.tree.leaves // _REGION + 1
        batches = regions * math.ceil(total / (regions * _BATCH))

        def work(job: tuple[int, np.random.Generator]) -> tuple[int, float, int]:
            batch = rays.draw(int(total / batches), job[1], job[0], regions)
            loss, steps = _schedule(rays, budget, pace)
            return len(batch), *learn(self.tree, batch, rays.background, loss, steps, rays.feedback)

        order, samples = rng.permutation(batches) % regions, 1
        for first in range(0, batches, 12 * cores()):
            some = order[first : first + 12 * cores()]
            jobs = zip(some, rng.spawn(len(some)), strict=True)
            count, error, taken = np.sum(parallel(work, jobs), axis=0)
            budget.spend(int(count), error / (3 * count + 1))
            samples += taken
            if not budget.running:
                break
        return samples / total


def _firmness(budget: Budget) -> float:
    """Haze is tolerated at first, since thin things begin as haze."""
    return min(0.03 + max(3 * budget.progress, (budget.earlier_rays + budget.rays) / 6e6), 1)


def _schedule(rays: Rays, budget: Budget, pace: float) -> tuple[Loss, Steps]:
    opacity = 0.3 if rays.transparent else 0.02
    rate = pace * 0.3**budget.progress * min((1.01 - budget.progress) / 0.2, 1)
    prior = 0.004 * min(max(120 / len(rays.cameras), 1), 8)  # fewer photos need more smoothing
    return (
        Loss(opacity, distortion=0.015 * _firmness(budget), agreement=0.025, nearness=0.05),
        Steps(rate, view=0.3 * rate, density=2.5 * rate, smoothing=prior * rate, forgetting=0.01),
    )
