import pytest
import torch

from nerf.neural.classic import fourier


def test_fourier_features():
    features = fourier(torch.tensor([[0.25]]), 2)[0]
    assert features.tolist() == pytest.approx([0.25, 0.5**0.5, 1, 0.5**0.5, 0], abs=1e-6)
