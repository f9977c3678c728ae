"""Each criterion's winner, on one sheet.

Usage: python gallery.py OUT.jpg SCENE [SCENE ...] -- SPEC [SPEC ...]

In a SPEC, " + " joins a scorer to its requirements.
"""

import sys

import numpy as np
from finding import contact_sheet

import nerf
import scorers
from scene_search import search

split, pictures = sys.argv.index("--"), []
for scene in map(nerf.load, sys.argv[2:split]):
    for spec in sys.argv[split + 1 :]:
        wanted, *required = spec.split(" + ")
        options = {"size": (480, 360), "zoom": (1, 3), "starts": 24, "top": 1}
        result = search(scene, scorers.combine([wanted], [], required), budget=100, **options)
        print(scene.name, spec, result.summary(), result.best and result.best[0].parts, flush=True)
        pictures.append((spec, np.asarray(result.overlays()[0]) if result.best else None))
contact_sheet(pictures, 3, 400).save(sys.argv[1], quality=85)
