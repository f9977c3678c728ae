"""Combine a scene, a scorer and a strategy: first through `search`, then in a loop of your own.

Usage: python combine.py SCENE "PROMPT" OUT
"""

import sys

import nerf
import scorers
from scene_search import EGPS, PoseSpace, search

path, prompt, out = sys.argv[1:]
scene = nerf.load(path)
scorer = scorers.Text(prompt) + 0.05 * scorers.Function(lambda image: image.std(), name="contrast")

result = search(scene, scorer, strategy=EGPS, budget=32, seed=0, size=(320, 240))
print(result.summary(), "Saved in", result.save(out))

strategy = EGPS(PoseSpace.around(scene.cameras, up=scene.up, zoom=(1, 2)), seed=0)
for _ in range(3):
    candidates = strategy.ask(8)
    scores = scorer(scene.render(candidates.cameras))
    strategy.tell(candidates, scores)
    print(f"best of this batch: {scores.max():.3f}")
