"""What positional encoding and hierarchical sampling each buy the original NeRF, at a small size.

Every variant gets the same rays, and evaluates a network as many times for each ray.
Usage: python ablation.py CAPTURE DOWNSCALE RAYS OUT
"""

import sys
from pathlib import Path

import nerf
from nerf import explain
from nerf.neural import Classic

capture, downscale, rays, out = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
out.mkdir(exist_ok=True)
variants = {
    "complete": {"octaves": 8, "coarse": 16, "fine": 16},
    "no encoding": {"octaves": 0, "coarse": 16, "fine": 16},
    "no hierarchy": {"octaves": 8, "coarse": 48, "fine": 0},
}
test = nerf.read_capture(capture).downscaled(downscale).split(8)[1]
for name, settings in variants.items():
    model = Classic(width=64, depth=4, direction_octaves=2, **settings)
    scene = nerf.train(capture, model=model, rays=rays, downscale=downscale, holdout=8)
    print(f"{name:13} {scene.info['psnr']:.2f} dB in {scene.info['seconds']:.0f} s")
    explain.plot_photo(scene, test, 0).savefig(out / f"{name} photo.png")
    pixels = test.cameras.size[0] * [[0.35], [0.5], [0.65]]
    explain.plot_rays(scene, test.cameras[0], pixels).savefig(out / f"{name} rays.png")
