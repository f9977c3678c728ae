"""A torch model as a scene's field: the one trainer and renderer that all of them share."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from nerf.fitting.budget import Budget
from nerf.fitting.rays import DIRECTION, ORIGIN, TARGET, Rays
from nerf.neural.classic import Classic
from nerf.neural.ngp import NGP
from nerf.neural.samplers import Occupancy, Sampler
from nerf.neural.volume import Pass, contract, query
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import bands
from scene_search.support.devices import fast_dtype, torch_device
from scene_search.support.errors import InputError
from scene_search.support.progress import check_cancelled

MODELS: dict[str, type[Classic] | type[NGP]] = {"classic": Classic, "ngp": NGP}

_CPU = torch.device("cpu")  # where a named model's first weights are drawn

# From Instant-NGP (Müller et al., 2022).
_ADAM_BETAS = (0.9, 0.99)
_ADAM_EPSILON = 1e-15

# Chosen by hand. Larger batches take more memory, and give fewer steps in a budget.
_CPU_STEP_SAMPLES = 1 << 13  # the `Sampler.cost` of a training step
_ACCELERATOR_STEP_SAMPLES = 1 << 18
_FIRST_STEP_RAYS = 128
_LEAST_STEP_RAYS = 64
_LEAST_SAMPLES_PER_RAY = 8  # assumed, however empty the scene, which caps the rays of a step
_LAST_RATE_SHARE = 0.1  # of the learning rate. Most of its fall comes late.
_CPU_RENDER_RAYS = 512  # rendered at once
_ACCELERATOR_RENDER_RAYS = 8192
_LEAST_OPACITY = 0.01  # a pixel with less has infinite depth


class NeuralField:
    """A sampler with its modules on a device.

    It is a `Field`, so its cameras, rays and depths are in the scene's frame. Any number of
    threads may render it at once, provided that calling its module changes nothing in the module.

    Args:
        model: `classic` or `ngp` (at the published size on an accelerator, small on a CPU), an
            instance of either, or any radiance module, which is trained in place.
        device: a torch device; by default the machine's accelerator, or else the CPU.
        seed: of a named model's first weights.

    Attributes:
        kind: `classic`, `ngp` or `custom`.
    """

    def __init__(self, model: str | nn.Module, device: str | None, seed: int = 0) -> None:
        self.device = torch_device(device)
        self._on_cpu = self.device.type == "cpu"
        if isinstance(model, str):
            with _seeded(seed, _CPU):
                model = MODELS[model].small() if self._on_cpu else MODELS[model]()
        self.kind = next((name for name, cls in MODELS.items() if type(model) is cls), "custom")
        self.sampler = model if isinstance(model, Sampler) else Occupancy(model)
        self.sampler.to(self.device).eval()

    @classmethod
    def restore(
        cls,
        kind: str,
        settings: dict[str, int],
        arrays: dict[str, Array],
        device: str | None,
        model: nn.Module | None,
    ) -> NeuralField:
        """Return a saved field. Raises InputError if what was saved does not fit its model.

        Args:
            kind: the field's.
            settings, arrays: its `state`.
            device: where to put it.
            model: for a custom kind, a module like the one that was trained, to take the weights.
        """
        if kind in MODELS:
            _check_state(kind, settings, arrays)
            model = MODELS[kind](**settings)
        if model is None:
            raise InputError("it holds a custom module: use nerf.load(path, model=YourModule())")
        field = cls(model, device)
        try:
            field.sampler.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()})
        except RuntimeError as error:
            raise InputError(" ".join(str(error).split())) from error
        return field

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        """Return the settings and the weights to save."""
        weights = self.sampler.state_dict()
        arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in weights.items()}
        return self.sampler.settings, arrays

    def copy(self, device: str | None) -> NeuralField:
        """Return a copy on `device`, or else on this one's."""
        return NeuralField(copy.deepcopy(self.sampler), device or str(self.device))

    def untrained(self, device: str | None, seed: int) -> NeuralField:
        """Return a new field of this kind and size on `device`, with weights drawn from `seed`."""
        if self.kind not in MODELS:
            raise InputError("its module has learnt what is now masked; train a new one")
        with _seeded(seed, _CPU):
            model = MODELS[self.kind](**self.sampler.settings)
        return NeuralField(model, device or str(self.device))

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Train the field in place, with Adam on the squared error of every pass.

        Each batch has as many rays as should keep the number of samples steady.

        Args:
            rays: what to learn from.
            budget: when to stop.
            seed: of the random rays and samples.
        """
        if not budget.earlier_rays + budget.rays:
            self.sampler.subject.fill_(float(np.median(rays.distances)))
        optimiser = torch.optim.Adam(
            self.sampler.parameters(), betas=_ADAM_BETAS, eps=_ADAM_EPSILON, fused=True
        )
        rng = np.random.default_rng(seed)
        background = self._tensor(rays.background)
        count = _FIRST_STEP_RAYS
        with _seeded(seed, self.device), budget:
            self.sampler.train()
            while budget.running:
                batch = self._tensor(rays.draw(count, rng))
                if not len(batch):
                    continue
                errors = self._errors(batch, None if rays.transparent else background)
                loss = errors.sum()
                if not torch.isfinite(loss):
                    raise ValueError("training diverged; give the module a lower `learning_rate`")
                decay = _LAST_RATE_SHARE ** (budget.fraction**2)
                optimiser.param_groups[0]["lr"] = self.sampler.learning_rate * decay
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                budget.spend(len(batch), errors[-1].item())
                count = self._next_ray_count(count)
        self.sampler.eval()

    @torch.no_grad()
    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        """Return `cameras`' colour (N, H, W, 3) on `background` (3,), z-depth and opacity."""
        layers = np.empty((len(cameras), *cameras.shape, 5), np.float32)
        for camera, pixels in zip(cameras, layers, strict=True):
            for band in bands(*camera.shape):
                pixels[band] = self._pixels(camera.rows(band), background)
        return layers[..., :3], layers[..., 3], layers[..., 4]

    @torch.no_grad()
    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        """Return each pass's distances and weights, from `origin` along the unit `direction`."""
        passes = self._passes(self._tensor(origin[None]), self._tensor(direction[None]))
        return [(p.distances[0].cpu().numpy(), p.weights[0].cpu().numpy()) for p in passes]

    def radiance(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Return a function from points and directions (M, 3) to colour and density, for baking.

        The points and the density are in the frame's units.
        """

        @torch.no_grad()
        def radiance_at(points: Array, directions: Array) -> tuple[Array, Array]:
            in_cube, scale = contract(self._tensor(points))
            color, density = query(self.sampler.radiance, in_cube, self._tensor(directions))
            density = density * scale * self.sampler.occupied(in_cube)
            return color.cpu().numpy(), density.cpu().numpy()

        return radiance_at

    def _errors(self, batch: Tensor, background: Tensor | None) -> Tensor:
        """Return (passes,) the mean squared error of drawn rays (R, 16) over a `background` (3,).

        If that is None, each ray gets a random one, which teaches that clear pixels are empty.
        """
        color = batch[:, TARGET : TARGET + 3]
        alpha = batch[:, TARGET + 3, None]
        if background is None:
            background = torch.rand_like(color)
        passes = self._passes(batch[:, ORIGIN : ORIGIN + 3], batch[:, DIRECTION : DIRECTION + 3])
        differences = [p.over(background) - color - background * (1 - alpha) for p in passes]
        return torch.stack([difference.square().mean() for difference in differences])

    def _next_ray_count(self, last_count: int) -> int:
        """Return how many rays the next step should have, given the cost of the last step."""
        samples = _CPU_STEP_SAMPLES if self._on_cpu else _ACCELERATOR_STEP_SAMPLES
        count = last_count * samples / (self.sampler.cost + 1)
        return int(np.clip(count, _LEAST_STEP_RAYS, samples // _LEAST_SAMPLES_PER_RAY))

    def _pixels(self, camera: Cameras, background: Array) -> Array:
        """Return (H, W, 5) one camera's colour, depth and opacity. Depth is a weighted median."""
        origin = self._tensor(camera.positions)
        forward = self._tensor(camera.forward[0])
        all_directions = self._tensor(unit(camera.rays().reshape(-1, 3)))
        at_once = _CPU_RENDER_RAYS if self._on_cpu else _ACCELERATOR_RENDER_RAYS
        rows = []
        for directions in all_directions.split(at_once):
            check_cancelled()
            finest = self._passes(origin.expand_as(directions), directions)[-1]
            stopped = finest.weights.cumsum(dim=1)
            opacity = stopped[:, -1:]
            median = (stopped < opacity / 2).sum(dim=1, keepdim=True)
            depth = finest.distances.gather(1, median) * (directions @ forward)[:, None]
            depth[opacity < _LEAST_OPACITY] = torch.inf
            color = finest.over(self._tensor(background)).clamp(0, 1)
            rows.append(torch.cat([color, depth, opacity.clamp(max=1)], dim=1))
        return torch.cat(rows).view(*camera.shape, 5).cpu().numpy()

    def _passes(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        """Call the sampler: in bfloat16 if it is a published model, and that is fast here."""
        if self.kind == "custom" or fast_dtype(self.device) != torch.bfloat16:
            return self.sampler(origins, directions)
        # Weights cast during the pass without gradients must not be reused in the one with them.
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            return self.sampler(origins, directions)

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


def _check_state(kind: str, settings: dict[str, int], arrays: dict[str, Array]) -> None:
    """Raise InputError unless a published model with these settings has exactly these weights."""
    unknown = settings.keys() - inspect.signature(MODELS[kind]).parameters.keys()
    if unknown:
        raise InputError(f"its settings do not fit its model: {kind} has no {min(unknown)!r}")
    with torch.device("meta"):  # a damaged header must not decide how much is allocated
        weights = MODELS[kind](**settings).state_dict()
    expected = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    found = {name: array.shape for name, array in arrays.items()}
    for name in expected | found:
        if found.get(name) != expected.get(name):
            raise InputError(
                f"its weights do not fit its model: {name} is {found.get(name, 'absent')}, "
                f"and should be {expected.get(name, 'absent')}"
            )


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw the random numbers of the CPU and `device` from `seed`, then restore the caller's."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        every_one = range(torch.accelerator.device_count())
        with torch.random.fork_rng(every_one, device_type=device.type):
            torch.manual_seed(seed)  # seeds them all
            yield
