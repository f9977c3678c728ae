import pytest
import torch

from nerf.neural import NGP, Classic
from nerf.neural.samplers import Hierarchical, Occupancy
from nerf.neural.volume import contract


@pytest.mark.parametrize("hierarchical", [True, False])
def test_samplers_find_a_surface(ball, hierarchical):
    sampler = Hierarchical(ball(), ball(), (32, 32)) if hierarchical else Occupancy(ball(), 1024)
    radius = 0.25 / contract(torch.zeros(3))[1].item()
    last = sampler.eval()(torch.tensor([[-0.03, 0, 0]]), torch.tensor([[1.0, 0, 0]]))[-1]
    assert last.weights.sum().item() == pytest.approx(1)
    assert (last.weights * last.distances).sum().item() == pytest.approx(0.03 - radius, rel=0.015)


def test_models_make_no_tensors_off_their_device():
    rays = torch.zeros(4, 3, device="meta")
    assert Classic.small().to("meta")(rays, rays)[-1].color.device.type == "meta"
    assert NGP.small().to("meta").radiance(rays, rays)[0].device.type == "meta"
