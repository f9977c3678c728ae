"""Read exports back with the real nerfstudio, and search one of its models through the adapter.

Usage: python nerfstudio_check.py FOLDER, in nerfstudio's own Python, with this package importable.
FOLDER gets a generated capture, in a tilted world with an `applied_transform`.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
from nerfstudio.cameras.camera_paths import get_path_from_json
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio_peer import trained
from PIL import Image
from scipy.spatial.transform import Rotation

from scene_search import Shots, search
from scene_search.geometry.cameras import unit
from scene_search.geometry.worlds import Worlds, similarity, transformed
from scene_search.synthetic import Fair

folder, fair = Path(sys.argv[1]), Fair(0, photos=12, size=(160, 100))
tilt = similarity(7, np.column_stack([Rotation.from_rotvec([1, 0.3, 2]).as_matrix(), [3, -2, 9]]))
cameras = transformed(fair.cameras, tilt)
top = {"applied_transform": [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]}
shots = Shots(cameras, Worlds.of_transforms(cameras, top, False))
listing = shots.export("transforms", folder / "transforms.json", overwrite=True)
listing.write_text(json.dumps(json.loads(listing.read_text()) | top))
shots.export("colmap", folder / "colmap/sparse/0", overwrite=True)
for name, pixels in zip(shots.names, fair.still(fair.cameras).to_uint8(), strict=True):
    Image.fromarray(pixels).save(folder / name)


def compare(label, shots, parsed, **options):
    path = shots.export("nerfstudio", folder / "path.json", overwrite=True, **options)
    ours, theirs = (
        each.generate_rays(5)
        for each in (get_path_from_json(json.loads(path.read_text())), parsed.cameras)
    )
    apart = [
        float((getattr(ours, n) - getattr(theirs, n)).abs().max())
        for n in ("origins", "directions")
    ]
    print(f"{label}: origins differ by {apart[0]:.1e}, directions by {apart[1]:.1e}")


def parse(kind=NerfstudioDataParserConfig, **options):
    return (
        kind(data=folder, eval_mode="all", downscale_factor=1, **options)
        .setup()
        .get_dataparser_outputs()
    )


compare("Default run", shots, parse())
other = parse(orientation_method="vertical", center_method="focus", scale_factor=0.3)
other.save_dataparser_transform(folder / "run.json")
compare("Other settings", shots, other, dataparser=folder / "run.json")
colmap = parse(ColmapDataParserConfig, images_path=Path(), load_3D_points=False)
compare("COLMAP text", Shots(cameras, Worlds.of_colmap(cameras)), colmap)

adapter = runpy.run_path(str(Path(__file__).parents[1] / "examples/nerfstudio_adapter.py"))
scene = adapter["Nerfstudio"](trained(folder, 20)[0])
rays = scene.convert(scene.cameras[0]).generate_rays(0).directions.numpy()
print(f"Adapter: directions differ by {np.abs(rays - unit(scene.cameras[0].rays()[0])).max():.1e}")
print(search(scene, np.std, budget=8, starts=4, size=(16, 10), trust=0).summary())
