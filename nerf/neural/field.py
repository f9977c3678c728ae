"""A torch model as a scene's field: the one trainer and renderer that all of them share."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from nerf.fitting import rays as layout
from nerf.fitting.budget import Budget
from nerf.fitting.rays import Rays
from nerf.neural.classic import Classic
from nerf.neural.ngp import NGP
from nerf.neural.volume import Occupancy, Pass, Sampler, contract, query
from scene_search.geometry.cameras import Array, Cameras, unit
from scene_search.protocols.views import bands
from scene_search.support.devices import fast_dtype, torch_device
from scene_search.support.errors import InputError

MODELS: dict[str, type[Classic] | type[NGP]] = {"classic": Classic, "ngp": NGP}


class NeuralField:
    """A sampler with its modules on a device.

    Args:
        model: `classic` or `ngp` (at the published size on an accelerator, small on a CPU), an
            instance of either, or any radiance module, which is trained in place.
    """

    def __init__(self, model: str | nn.Module, device: str | None, seed: int = 0) -> None:
        self.device = torch_device(device)
        if isinstance(model, str):
            with _seeded(seed):
                model = MODELS[model].small() if self.device.type == "cpu" else MODELS[model]()
        self.sampler = (model if isinstance(model, Sampler) else Occupancy(model)).to(self.device)
        self.sampler.eval()
        self.kind = next((k for k, v in MODELS.items() if type(model) is v), "custom")
        self._chunk = 512 if self.device.type == "cpu" else 8192  # rays rendered at once

    @classmethod
    def restore(
        cls,
        kind: str,
        settings: dict[str, int],
        arrays: dict[str, Array],
        device: str | None,
        model: nn.Module | None,
    ) -> NeuralField:
        if kind in MODELS:
            if not settings.keys() <= inspect.signature(MODELS[kind]).parameters.keys():
                raise InputError("its settings do not fit its model")
            with torch.device("meta"):  # a damaged header must not decide how much is allocated
                shapes = {k: v.shape for k, v in MODELS[kind](**settings).state_dict().items()}
            if shapes != {name: array.shape for name, array in arrays.items()}:
                raise InputError("its weights do not fit its model")
            model = MODELS[kind](**settings)
        if model is None:
            raise InputError("it holds a custom module: use nerf.load(path, model=YourModule())")
        field = cls(model, device)
        try:
            field.sampler.load_state_dict({k: torch.tensor(v) for k, v in arrays.items()})
        except RuntimeError as error:
            raise InputError(" ".join(str(error).split())) from error
        return field

    def state(self) -> tuple[dict[str, int], dict[str, Array]]:
        weights = self.sampler.state_dict().items()
        return self.sampler.settings, {k: v.cpu().contiguous().numpy() for k, v in weights}

    def copy(self, device: str | None) -> NeuralField:
        return NeuralField(copy.deepcopy(self.sampler), device or str(self.device))

    def untrained(self, device: str | None, seed: int) -> NeuralField:
        if self.kind not in MODELS:
            raise InputError("its module has learnt what is now masked; train a new one")
        with _seeded(seed):
            model = MODELS[self.kind](**self.sampler.settings)
        return NeuralField(model, device or str(self.device))

    def fit(self, rays: Rays, budget: Budget, seed: int) -> None:
        """Adam on the squared error of every pass, with batches of a steady number of samples."""
        if not budget.earlier_rays + budget.rays:
            self.sampler.subject.fill_(float(np.median(rays.distances)))
        rng, count = np.random.default_rng(seed), 128
        samples = 1 << 13 if self.device.type == "cpu" else 1 << 18
        optimiser = torch.optim.Adam(
            self.sampler.parameters(), betas=(0.9, 0.99), eps=1e-15, fused=True
        )
        background = self._tensor(rays.background)
        with torch.random.fork_rng(devices=[]), budget:
            torch.manual_seed(seed)
            self.sampler.train()
            while budget.running:
                batch = self._tensor(rays.draw(count, rng))
                if not len(batch):
                    continue
                origins, directions = (
                    batch[:, i : i + 3] for i in (layout.ORIGIN, layout.DIRECTION)
                )
                color, alpha = batch[:, layout.TARGET : layout.TARGET + 4].split([3, 1], dim=1)
                # A random background is what teaches the field that clear pixels are empty.
                behind = torch.rand_like(color) if rays.transparent else background
                errors = [
                    (_over(p, behind) - color - behind * (1 - alpha)).square().mean()
                    for p in self._passes(origins, directions)
                ]
                if not torch.isfinite(loss := torch.stack(errors).sum()):
                    raise ValueError("training diverged; give the module a lower `learning_rate`")
                optimiser.param_groups[0]["lr"] = (
                    self.sampler.learning_rate * 0.1**budget.fraction**2
                )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                budget.spend(len(batch), errors[-1].item())
                count = int(
                    np.clip(count * samples / (self.sampler.evaluated + 1), 64, samples // 8)
                )
        self.sampler.eval()

    @torch.no_grad()
    def render(self, cameras: Cameras, background: Array) -> tuple[Array, Array, Array]:
        out = np.empty((len(cameras), *cameras.shape, 5), np.float32)
        for camera, pixels in zip(cameras, out, strict=True):
            for band in bands(*camera.shape):
                pixels[band] = self._pixels(camera.rows(band), background)
        return out[..., :3], out[..., 3], out[..., 4]

    def _pixels(self, camera: Cameras, background: Array) -> Array:
        """(H, W, 5) one camera's colour, depth and opacity."""
        directions = self._tensor(unit(camera.rays().reshape(-1, 3)))
        origin, forward = self._tensor(camera.positions), self._tensor(camera.forward[0])
        rows = []
        for chunk in directions.split(self._chunk):
            last = self._passes(origin.expand_as(chunk), chunk)[-1]
            reached = last.weights.cumsum(dim=1)
            median = (reached < reached[:, -1:] / 2).sum(dim=1, keepdim=True)
            depth = last.distances.gather(1, median) * (chunk @ forward)[:, None]
            depth[reached[:, -1:] < 0.01] = torch.inf
            color = _over(last, self._tensor(background)).clamp(0, 1)
            rows.append(torch.cat([color, depth, reached[:, -1:].clamp(max=1)], dim=1))
        return torch.cat(rows).view(*camera.shape, 5).cpu().numpy()

    @torch.no_grad()
    def samples(self, origin: Array, direction: Array) -> list[tuple[Array, Array]]:
        passes = self._passes(self._tensor(origin[None]), self._tensor(direction[None]))
        return [(p.distances[0].cpu().numpy(), p.weights[0].cpu().numpy()) for p in passes]

    def radiance(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """A function from frame points (M, 3) and directions to colour and density there."""

        @torch.no_grad()
        def function(points: Array, directions: Array) -> tuple[Array, Array]:
            inside, scale = contract(self._tensor(points))
            color, density = query(self.sampler.radiance, inside, self._tensor(directions))
            density = density * scale * self.sampler.occupied(inside)
            return color.cpu().numpy(), density.cpu().numpy()

        return function

    def _passes(self, origins: Tensor, directions: Tensor) -> list[Pass]:
        reduced = fast_dtype(self.device) == torch.bfloat16 and self.kind != "custom"
        if not reduced:
            return self.sampler(origins, directions)
        # Weights cast during the pass without gradients must not be reused in the one with them.
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            return self.sampler(origins, directions)

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


def _over(rendered: Pass, background: Tensor) -> Tensor:
    return rendered.color + (1 - rendered.weights.sum(dim=1, keepdim=True)) * background


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Draw a new model's weights from `seed`, and leave the caller's random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
