"""The demo: generate a scene, photograph it, train on the photos, and look for Waldo."""

from __future__ import annotations

import itertools
import os
import sys
import webbrowser
from pathlib import Path

import nerf
import scorers
from scene_search import PoseSpace, Result, search
from scene_search.files import check_free
from scene_search.saving import check_folder
from scene_search.synthetic import Fair

PROMPT = "Waldo in a red and white striped shirt, bobble hat and glasses"


def demo(out: Path | None, seed: int, device: str | None, overwrite: bool) -> None:
    if out is None:
        names = itertools.chain(["demo"], (f"demo-{n}" for n in itertools.count(2)))
        out = next(path for path in map(Path, names) if not path.exists())
    check_folder(out, overwrite)
    check_free([out / "fair.scene"], overwrite)
    print("Loading CLIP. The first run downloads it (600 MB).", flush=True)
    scorer = scorers.Text(PROMPT, device=device)

    print("Photographing a generated town square.", flush=True)
    fair = Fair(seed)
    photos = fair.photograph(out / "photos", overwrite=overwrite)
    print(f"Training a NeRF on {len(fair.cameras)} photos.", flush=True)
    scene = nerf.train(photos, seconds=15)
    scene.save(out / "fair.scene", overwrite=overwrite)
    if scene.info["interrupted"]:
        raise KeyboardInterrupt

    print(f'Searching it for "{PROMPT}".', flush=True)
    result = look_for_waldo(scene, scorer, seed)
    result.save(out, overwrite=overwrite)
    share = fair.mask(result.cameras[0], "waldo").mean()
    verdict = f"Waldo fills {share:.0%} of the best view" if share else "The best view misses Waldo"
    print(f"{result.summary()}\n{verdict}, by the exact renderer.\nOpen {out / 'report.html'}")
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_screen and sys.stdout.isatty():
        webbrowser.open((out / "report.html").resolve().as_uri())


def look_for_waldo(scene: nerf.Scene, scorer: scorers.Text, seed: int) -> Result:
    # He is small, so the search uses a longer lens than the photos did.
    space = PoseSpace.around(scene.cameras, up=scene.up, size=(512, 512), fov=24, zoom=(1, 2.5))
    return search(scene, scorer, space=space, budget=160, seed=seed)
