"""An octree as a scene's field."""

from nerf.fast import growth, schedule
from nerf.fast.octree import Octree
from nerf.fast.packing import pack, unpack
from nerf.fast.render import ray_samples, render
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from scene_search.geometry.cameras import Array, Cameras


class FastField:
    """A sparse octree of density and view-dependent colour, trained and rendered on the CPU.

    It is a `Field`, so its cameras, rays and depths are in the scene's frame. Any number of
    threads may render it at once.

    Args:
        tree: a trained one. By default there is none until `fit` is called.
    """

    kind = "fast"

    def __init__(self, tree: Octree | None = None) -> None:
        self._tree = tree

    @property
    def tree(self) -> Octree:
        """The octree. Raises RuntimeError if there is none yet."""
        if self._tree is None:
            raise RuntimeError("a fast field has no octree until `fit` is called")
        return self._tree

    @classmethod
    def restore(cls, arrays: dict[str, Array]) -> FastField:
        """Return the field whose `state` had these `arrays`."""
        tree = Octree(arrays["keys"])
        unpack(tree.vertices, arrays["base"], arrays["view"])
        return cls(tree)

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Return the settings to save, of which there are none, and the arrays."""
        base, view = pack(self.tree.vertices)
        return {}, {"keys": self.tree.keys, "base": base, "view": view}

    def copy(self, device: str | None) -> FastField:
        """Return a copy as saving and loading would give it. `device` is ignored."""
        _, arrays = self.state()
        return self.restore(arrays)

    def untrained(self, device: str | None, seed: int) -> FastField:
        """Return a new field with no tree. `device` and `seed` are ignored."""
        return FastField()

    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Return `cameras`' colour (N, H, W, 3) on `background` (3,), z-depth and opacity."""
        return render(self.tree, cameras, background)

    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        """Return one pass of distances and weights, from `origin` along the unit `direction`."""
        return [ray_samples(self.tree, origin, direction)]

    def round_off(self) -> None:
        """Round the vertices as saving does, so that a scene renders the same once reopened."""
        base, view = pack(self.tree.vertices)
        unpack(self.tree.vertices, base, view)

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Train the field in place, going on from its tree if it has one.

        Args:
            rays: what to learn from.
            budget: when to stop. The field can be saved whenever this calls its checkpoint.
            seed: of the random rays.
        """
        resumed = self._tree is not None
        if resumed:
            growth.restore_doubt(self.tree, rays.cameras, rays.distances)
        else:
            self._tree = schedule.starting_tree(rays, budget)
        schedule.compile_kernels(self.tree, rays)
        with budget:
            for tree in schedule.train(self.tree, rays, budget, seed, resumed):
                self._tree = tree
        self.round_off()
