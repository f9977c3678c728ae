import numpy as np

from scene_search import OpenScene, Views, tour


def test_a_tour_is_smooth_trusted_and_rests_at_each_view(fair):
    views = fair.cameras[[0, 16, 5]]
    path = tour(fair, views, seconds=8, fps=15).cameras
    assert len(path) == 120 and np.allclose(path.poses[0], views.poses[0])
    for view in views:
        assert np.isclose(path.poses, view.poses).all(axis=(1, 2)).sum() > 1
    assert np.linalg.norm(np.diff(path.positions, 2, axis=0), axis=1).max() < 0.3
    assert OpenScene(fair).coverage(path).min() > 0.75


def test_a_tour_goes_round_an_obstacle(ring):
    class Planet:
        cameras = ring.resized((200, 150))

        def render(self, cameras):
            rays, origins = cameras.rays(), cameras.positions[:, None, None]
            a, b = np.square(rays).sum(axis=-1), (rays * origins).sum(axis=-1)
            square = b * b - a * (np.square(origins).sum(axis=-1) - 4)
            depth = (-b - np.sqrt(square.clip(0))) / a
            return Views(
                cameras, np.ones_like(rays), np.where((square > 0) & (b < 0), abs(depth), np.inf)
            )

    path = tour(Planet(), Planet.cameras[[0, 6]], seconds=3).cameras
    assert np.linalg.norm(path.positions, axis=1).min() > 2
