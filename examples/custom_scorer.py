"""Two scorers of your own: a function of one image, and one that reads a batch with its depth.

The command line takes them too: --scorer custom_scorer:warmth
"""

import numpy as np

from scene_search import search
from scene_search.synthetic import Fair
from scorers import Function


def warmth(image):  # (H, W, 3) float32 from 0 to 1
    return (image[..., 0] - image[..., 2]).mean()


def three_metres_away(views):  # a first parameter named `views` gets the whole batch
    return -np.abs(np.median(views.depth, axis=(1, 2)) - 3)


if __name__ == "__main__":
    result = search(
        Fair(size=(64, 40)), Function(warmth) + 0.02 * Function(three_metres_away, batched=True)
    )
    print(result.summary(), result.best[0].parts)
