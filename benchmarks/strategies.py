"""Scout beside its baselines, on real captures and on tasks and seeds that it was not tuned on.

Usage: python strategies.py screen OUT
       python strategies.py SCENES OUT BASELINE [BASELINE ...]
       python strategies.py overhead

The first ranks every baseline on the quick suite. SCENES holds fox.scene, bonsai.scene, fern.scene
and lego.scene.
"""

import sys
import time
from pathlib import Path

import numpy as np

import nerf
import scorers
from scene_search import Evaluator, Feedback, PoseSpace, Recipe, Scout
from scene_search.bench import Task, bench, quick, quick_suite
from scene_search.synthetic import Fair

BASELINES = ["egps", "pibs", "grs", "pan", "optuna:tpe", "optuna:gp"]
BASELINES += [f"nevergrad:{n}" for n in ("NGOpt", "NgIohTuned", "CMA", "TwoPointsDE", "PSO")]
PROMPTS = {
    "fox": "a fox seen in profile",
    "bonsai": "a cosy corner of a room",
    "fern": "sunlit green leaves",
    "lego": "a bulldozer seen from the front",
}


def tasks(folder):
    """On each scene: CLIP with no locating, and a cheap criterion."""
    cheap = quick.thirds, quick.red, quick.palette, quick.red
    for (name, prompt), criterion in zip(PROMPTS.items(), cheap, strict=True):
        scene = Recipe(nerf.load, Path(folder) / f"{name}.scene")
        options = {"size": (448, 448), "zoom": (1, 3), "starts": 48}
        yield Task(f"{name}, {criterion.__name__}", scene, criterion, options | {"resolution": 64})
        text = Recipe(scorers.Text, prompt, locate=False)
        yield Task(f"{name}, {prompt}", scene, text, options | {"resolution": 112})


def overhead():
    scene = Fair(0, photos=24)
    strategy = Scout(PoseSpace.around(scene.cameras, size=(16, 16), zoom=(1, 3)), seed=0)
    evaluate, feedback, times = Evaluator(scene, quick.detail), Feedback(), []
    while len(times) < 2500:
        began = time.process_time()
        candidates = strategy.ask(4)
        times.append(time.process_time() - began)
        records = evaluate(candidates.cameras)
        strategy.tell(candidates, feedback(records), records)
    for end in (100, 500, 2500):
        print(f"Up to {4 * end} poses: {250 * np.mean(times[end // 2 : end]):.2f} ms each")


if __name__ == "__main__":
    if sys.argv[1] == "overhead":
        overhead()
    elif sys.argv[1] == "screen":
        options = {"budgets": (50, 200), "out": sys.argv[2]}
        print(bench(quick_suite([0]), BASELINES, seeds=1, **options))
        others = [name for name in BASELINES if name != "optuna:gp"]  # it takes a minute a run
        print(bench(quick_suite(), ["scout", *others], seeds=2, **options))
    else:
        seeds = range(100, 103)
        print(bench([*tasks(sys.argv[1])], ["scout", *sys.argv[3:]], seeds=seeds, out=sys.argv[2]))
