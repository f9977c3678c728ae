"""How the `fast` field is trained: sweeps of learning, with the tree reshaped between them."""

import math
from collections.abc import Iterator

import numpy as np

from nerf.fast import growth
from nerf.fast.learn import Loss, Steps, learn
from nerf.fast.octree import Octree
from nerf.fast.refining import refined
from nerf.fast.tables import COLOR_SQUARES, DENSITY_SQUARES
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from scene_search.support.threads import cores, parallel

# Every constant in this file was chosen by hand on the benchmark captures.

# The first tree. A finer one finds more thin things, but only a long run can afford it.
_GUESSED_RAYS_PER_SECOND = 2e5  # on one core
_USUAL_RAYS = 3e6  # a run of this length starts with leaves of _USUAL_ANGLE radians
_USUAL_ANGLE = 0.2
_FINEST_ANGLE = 0.1
_COARSEST_ANGLE = 0.3

# The finished tree. Raising either of the first two makes it smaller.
_RAYS_PER_LEAF = 40  # it has a leaf for every so many training rays,
_PIXELS_PER_LEAF = 10  # and no more than this allows, as a finer one fits the photos' noise,
_LEAVES_ALWAYS_ALLOWED = 200_000  # unless the photos are tiny
_FIRST_LEAF_SHARE = 0.1  # of those leaves, that it may have from the start

# A sweep has enough rays to judge every leaf: fewer, while each ray still crosses many.
_LEAST_SWEEP_RAYS = 150_000
_SWEEP_RAYS_PER_LEAF = 1.5
_SWEEP_SAMPLES_PER_LEAF = 40
_GUESSED_SAMPLES_PER_RAY = 100.0  # until a sweep has measured it
_BATCH_RAYS = 4096  # at most, in one job
_BATCHES_PER_CORE = 12  # between checks of the budget
_REGION_LEAVES = 10_000  # whose cells and vertices stay in cache together

# Shares of the budget. Reshaping ends; later, the tree is trimmed once, if it has time to settle.
_LAST_RESHAPE = 0.75
_FIRST_TRIM = 0.85
_LAST_TRIM = 0.98

_SQUARES_KEPT = 0.05  # of the optimiser's sums after reshaping; more makes the next steps smaller
_RESUMED_PACE = 0.1  # a resumed tree has lost those sums, and regains them in a sweep of such steps
_FOCUSED_SHARE = 0.7  # of rays that are drawn by error
_RAYS_PER_TILE = 2  # between updates of where they are drawn

# Haze is tolerated at first, since thin things begin as haze. Firmness reaches 1 after a third of
# the training or _FIRM_RAYS, whichever is sooner.
_FIRST_FIRMNESS = 0.03
_FIRM_RAYS = 6e6

# Weights of the terms of `Loss`.
_OPACITY_IF_TRANSPARENT = 0.3
_OPACITY_IF_OPAQUE = 0.02
_DISTORTION = 0.015  # at full firmness
_AGREEMENT = 0.025
_NEARNESS = 0.05

# `Steps`. Colour's decays from 1 to _LAST_RATE, and also fades out over the end of training.
_LAST_RATE = 0.3
_FADING_SHARE = 0.2
_VIEW_STEP = 0.3  # relative to colour's, like the next two
_DENSITY_STEP = 2.5
_SMOOTHING = 0.004
_PLENTY_OF_PHOTOS = 120  # fewer get more smoothing in proportion, up to _MOST_EXTRA_SMOOTHING times
_MOST_EXTRA_SMOOTHING = 8
_FORGETTING = 0.01


def starting_tree(rays: Rays, budget: Budget) -> Octree:
    """Return the untrained tree for the cameras of `rays`, as fine as `budget` can afford."""
    expected_rays = budget.expected_rays(_GUESSED_RAYS_PER_SECOND * cores())
    angle = _USUAL_ANGLE * (_USUAL_RAYS / expected_rays) ** 0.25
    angle = np.clip(angle, _FINEST_ANGLE, _COARSEST_ANGLE)
    return growth.first_tree(rays.cameras, rays.distances, angle)


def compile_kernels(tree: Octree, rays: Rays) -> None:
    """Run the kernels that will train `tree` on `rays` once, so that compiling is not timed."""
    no_rays = rays.draw(0, np.random.default_rng(0))
    learn(tree, no_rays, rays.background, Loss(), Steps(), rays.feedback)
    every_leaf = np.ones(1, bool)
    refined(Octree(tree.keys[:1]), every_leaf, every_leaf, every_leaf)


def train(tree: Octree, rays: Rays, budget: Budget, seed: int, resumed: bool) -> Iterator[Octree]:
    """Train until the budget is spent, and yield each tree that replaces the one before.

    Args:
        tree: the first. Each tree is trained in place until the next is yielded.
        rays: what to learn from.
        budget: with its clock running.
        seed: of the random rays.
        resumed: whether the first tree was trained before.
    """
    rng = np.random.default_rng(seed)
    pace = _RESUMED_PACE if resumed else 1.0
    samples_per_ray = _GUESSED_SAMPLES_PER_RAY
    trimmed = budget.fraction > _FIRST_TRIM
    last_focus = budget.rays
    while budget.running:
        rays_per_leaf = min(_SWEEP_RAYS_PER_LEAF, _SWEEP_SAMPLES_PER_LEAF / samples_per_ray)
        count = max(_LEAST_SWEEP_RAYS, tree.leaves * rays_per_leaf)
        samples_per_ray = _sweep(tree, rays, count, pace, budget, rng)
        pace = 1.0
        if budget.fraction < _LAST_RESHAPE:
            tree = growth.reshape(tree, _wanted_leaves(rays, budget), _firmness(budget))
            tree.vertices[:, DENSITY_SQUARES : COLOR_SQUARES + 1 : 4] *= _SQUARES_KEPT
            yield tree
        elif _FIRST_TRIM < budget.fraction < _LAST_TRIM and not trimmed:
            tree = growth.trim(tree)
            trimmed = True
            yield tree
        if budget.running and budget.rays - last_focus > _RAYS_PER_TILE * len(rays.feedback):
            rays.focus(_FOCUSED_SHARE)
            last_focus = budget.rays


def _sweep(
    tree: Octree, rays: Rays, count: float, pace: float, budget: Budget, rng: np.random.Generator
) -> float:
    """Learn from about `count` rays, each batch from one region. Return the samples a ray."""
    regions = tree.leaves // _REGION_LEAVES + 1
    batches = regions * math.ceil(count / (regions * _BATCH_RAYS))

    def learn_batch(job: tuple[int, np.random.Generator]) -> tuple[int, float, int]:
        region, batch_rng = job
        batch = rays.draw(int(count / batches), batch_rng, region, regions)
        loss = _loss(rays, budget)
        steps = _steps(rays, budget, pace)
        error, samples = learn(tree, batch, rays.background, loss, steps, rays.feedback)
        return len(batch), error, samples

    region_order = rng.permutation(batches) % regions
    at_once = _BATCHES_PER_CORE * cores()
    total_samples = 1  # never zero, as the caller divides by the result
    for first in range(0, batches, at_once):
        next_regions = region_order[first : first + at_once]
        jobs = zip(next_regions, rng.spawn(len(next_regions)), strict=True)
        drawn, error, samples = np.sum(parallel(learn_batch, jobs), axis=0)
        budget.spend(int(drawn), error / (3 * drawn + 1))
        total_samples += samples
        if not budget.running:
            break
    return total_samples / count


def _wanted_leaves(rays: Rays, budget: Budget) -> float:
    """Return how many leaves the tree may have by now. It rises steadily to the final number."""
    allowed = max(len(rays.pixels) / _PIXELS_PER_LEAF, _LEAVES_ALWAYS_ALLOWED)
    share = min(_FIRST_LEAF_SHARE + budget.progress / _LAST_RESHAPE, 1)
    return share * min(budget.planned_rays / _RAYS_PER_LEAF, allowed)


def _firmness(budget: Budget) -> float:
    """Return how hard haze is penalised and pruned by now, from near 0 to 1."""
    rays_so_far = budget.earlier_rays + budget.rays
    return min(_FIRST_FIRMNESS + max(3 * budget.progress, rays_so_far / _FIRM_RAYS), 1)


def _loss(rays: Rays, budget: Budget) -> Loss:
    return Loss(
        opacity=_OPACITY_IF_TRANSPARENT if rays.transparent else _OPACITY_IF_OPAQUE,
        distortion=_DISTORTION * _firmness(budget),
        agreement=_AGREEMENT,
        nearness=_NEARNESS,
    )


def _steps(rays: Rays, budget: Budget, pace: float) -> Steps:
    fade = min((1.01 - budget.progress) / _FADING_SHARE, 1)  # not quite to nothing
    rate = pace * _LAST_RATE**budget.progress * fade
    extra_smoothing = min(max(_PLENTY_OF_PHOTOS / len(rays.cameras), 1), _MOST_EXTRA_SMOOTHING)
    return Steps(
        color=rate,
        view=_VIEW_STEP * rate,
        density=_DENSITY_STEP * rate,
        smoothing=_SMOOTHING * extra_smoothing * rate,
        forgetting=_FORGETTING,
    )
