import numpy as np
import pytest
from PIL import Image

from nerf.fitting.budget import Budget


@pytest.fixture
def stop_at(monkeypatch):
    """Gives a function that makes the next training raise an error, once it is past some rays."""
    spend = Budget.spend

    def arrange(rays, error):
        def stopping(self, *args):
            spend(self, *args)
            if self.rays > rays:
                monkeypatch.setattr(Budget, "spend", spend)
                raise error

        monkeypatch.setattr(Budget, "spend", stopping)

    return arrange


@pytest.fixture
def mask_the_middle():
    """Gives a function that adds a mask for each photo of the `capture` fixture."""

    def add_masks(capture):
        (capture / "masks").mkdir()
        mask = np.full((100, 160), 255, np.uint8)
        mask[30:70, 50:110] = 0
        for photo in capture.glob("*.jpg"):
            Image.fromarray(mask).save(capture / "masks" / f"{photo.stem}.png")

    return add_masks
