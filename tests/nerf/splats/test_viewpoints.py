import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nerf.splats import Gaussians, Splats
from scene_search import search
from scene_search.geometry.cameras import unit


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 1, 0), (0.2, -1, -0.5)])
def test_a_place_gets_its_up_from_the_floor_and_viewpoints_inside(fair, up):
    cameras = fair.cameras[::2].resized((80, 50))
    views = fair.render(cameras)
    depth = np.where(np.isfinite(views.depth), views.depth, np.nan)
    points = cameras.positions[:, None, None] + depth[..., None] * cameras.rays()
    normals = unit(np.cross(np.gradient(points, axis=1), np.gradient(points, axis=2)))
    kept = np.isfinite(normals.sum(axis=-1) + depth)
    turn = Rotation.align_vectors(up, (0, 0, 1))[0]
    x, y, z = turn.apply(normals[kept]).T
    discs = Gaussians(
        positions=turn.apply(points[kept]),
        scales=np.outer(depth[kept], (0.012, 0.012, 0.001)),
        rotations=np.column_stack([1.001 + z, -y, x, 0 * x]),
        opacities=np.full(len(x), 0.9),
        colors=views.color[kept],
        harmonics=np.empty((len(x), 0, 3)),
    )
    scene = Splats(discs)
    places = turn.inv().apply(scene.cameras.positions.copy())
    assert scene.up @ unit(up) > 0.999 and np.abs(places).max() < 10.5 and places[:, 2].min() > 0
    assert search(scene, np.std, size=(16, 16), budget=8, starts=6).evaluations == 8
