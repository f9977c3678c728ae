"""The demo: generate a scene, photograph it, train on the photos, and look for Waldo."""

import itertools
import os
import sys
import webbrowser
from pathlib import Path

import nerf
import scorers
from scene_search import Result
from scene_search.io.files import check_free
from scene_search.report.folder import result_files
from scene_search.synthetic import Fair

PROMPT = "Waldo in a red and white striped shirt, bobble hat and glasses"
_RAYS = 5_000_000  # chosen by hand: a short training that is enough to find him


def demo(out: Path | None, seed: int, device: str | None, overwrite: bool) -> None:
    """Run the demo in the folder `out`, or in a new one, and open its report."""
    if out is None:
        names = itertools.chain(["demo"], (f"demo-{n}" for n in itertools.count(2)))
        out = next(path for path in map(Path, names) if not path.exists())
    result_files(out).check(overwrite)
    check_free([out / "fair.scene"], overwrite)
    print("Photographing a generated town square.", flush=True)
    fair = Fair(seed)
    photos = fair.photograph(out / "photos", overwrite=overwrite)
    print(f"Training a NeRF on {len(fair.cameras)} photos.", flush=True)
    scene = nerf.train(photos, rays=_RAYS, downscale=2, out=out / "fair.scene", overwrite=True)

    print(f'Looking for "{PROMPT}".\nThe first run downloads two models (1.4 GB).', flush=True)
    result = scorers.find(scene, PROMPT, size=(512, 512), views=3, seed=seed, device=device)
    result.save(out, overwrite=overwrite)
    _check_and_show(fair, result, out / "report.html")


def _check_and_show(fair: Fair, result: Result, report: Path) -> None:
    share = fair.mask(result.cameras[0], "waldo").mean() if result.best else 0
    verdict = f"Waldo fills {share:.0%} of the best view" if share else "The best view misses Waldo"
    print(f"{result.summary()}\n{verdict}, by the exact renderer.\nOpen {report}")
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_screen and sys.stdout.isatty():
        webbrowser.open(report.resolve().as_uri())
