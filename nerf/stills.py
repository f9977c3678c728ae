"""Photo-sharp stills: the best few photos, warped into a view through the field's depth."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nerf.photos import Photos
from scene_search._threads import parallel
from scene_search.cameras import Array, Cameras, unit
from scene_search.views import Views

K = dict(
    n=6,
    depth=160,
    tol=0.04,
    eps=0.05,
    power=1.0,
    over=2.0,
    own=0.02,
    low=0,
    lows=8,
    cons=0.1,
    align=0,
    al=4,
    reg=1e-4,
    it=1,
)


class Stills:
    def __init__(
        self, photos: Photos, render: Callable[[Cameras], Views], background: Array
    ) -> None:
        self._photos, self._render, self._background = photos, render, background
        self._depths = {}

    def _depth(self, i):
        if i not in self._depths:
            c = self._photos.cameras[i]
            c = c.resized(np.maximum(np.round(c.size * K["depth"] / c.size.max()), 2))
            self._depths[i] = self._render(c).depth[0]
        return self._depths[i]

    def sharpen(self, views, index):
        from scipy import ndimage as nd

        cam, color, depth = views.cameras[index], views.color[index], views.depth[index]
        C = self._photos.cameras
        H, W = depth.shape
        d = np.where(np.isfinite(depth), depth, np.nan)
        P = cam.positions[0] + d[..., None] * cam.rays()[0]

        def weigh(cams, pts, z0):
            px, z = cams.project(pts)
            a, b = unit(pts - cam.positions[0]), unit(pts - cams.positions[:, None])
            ang = np.linalg.norm(a - b, axis=-1)
            ratio = (cams.focal[:, :1] / z) / (cam.focal[0, 0] / z0)
            u = px / cams.size[:, None]
            edge = np.clip(np.minimum(u, 1 - u).min(-1) * 40, 0, 1)
            w = edge * np.minimum(ratio, 1) ** 2 * (0.2**2 / (ang**2 + K["eps"] ** 2)) ** K["power"]
            return np.nan_to_num(w), np.nan_to_num(u), z, ratio

        def vis(i, u, z):
            D = self._depth(i)
            Dm = nd.maximum_filter(D, 2)
            s = Dm[
                (u[..., 1] * D.shape[0]).astype(int).clip(0, D.shape[0] - 1),
                (u[..., 0] * D.shape[1]).astype(int).clip(0, D.shape[1] - 1),
            ]
            return np.nan_to_num(np.clip(2 - (z - s) / (K["tol"] * z), 0, 1))

        st = max(H, W) // 32
        pts, z0 = P[::st, ::st].reshape(-1, 3), d[::st, ::st].ravel()
        w, u, z, ratio = weigh(C, pts, z0)
        have, chosen = np.zeros(len(pts)), []
        done = set()
        while len(chosen) < K["n"]:
            gain = np.log1p(w / (have + 0.05)).sum(1)
            i = gain.argmax()
            if gain[i] <= 0:
                break
            if i not in done:
                done.add(i)
                w[i] *= vis(i, u[i], z[i])
                continue
            chosen.append((i, np.median(ratio[i][w[i] > 0])))
            have += w[i]
            w[i] = 0
        acc, tot = color * K["own"], np.full((H, W), K["own"])
        g = lambda x, s: nd.gaussian_filter(x, (s, s) + (0,) * (x.ndim - 2))
        from nerf.capture.capture import flatten

        def one(pair):
            i, r = pair
            w, u, z, _ = weigh(C[i], P.reshape(-1, 3), d.ravel())
            w = (w[0] * vis(i, u[0], z[0])).reshape(H, W)
            size = np.round(C.size[i] * min(1, K["over"] / r)).astype(int)
            img = flatten(self._photos.read(i, tuple(size.tolist())), self._background)[0]
            if K.get("blur") and r > 1:
                img = g(img, K["blur"] * size[0] / C.size[i][0] * r)
            xy = (u[0] * size - 0.5).T[::-1]
            wp = np.stack(
                [
                    nd.map_coordinates(
                        img[..., c], xy, order=K.get("ord", 1), mode="nearest"
                    ).reshape(H, W)
                    for c in range(3)
                ],
                -1,
            )
            return wp, w

        layers = parallel(one, chosen)

        def align(wp, w, ref):
            m = np.minimum(w * 100, 1)
            for _ in range(K["it"]):
                a = wp.mean(-1)
                diff = a - ref.mean(-1)
                diff -= g(diff * m, 6) / (g(m, 6) + 1e-6)
                gy, gx = np.gradient(g((a + ref.mean(-1)) / 2, 0.7))
                diff = g(diff, 0.7)
                s = lambda x: g(x * m, K["al"])
                xx, xy, yy, bx, by = (
                    s(gx * gx) + K["reg"],
                    s(gx * gy),
                    s(gy * gy) + K["reg"],
                    s(gx * diff),
                    s(gy * diff),
                )
                det = xx * yy - xy * xy
                fx, fy = -(yy * bx - xy * by) / det, -(xx * by - xy * bx) / det
                at = np.mgrid[:H, :W] + np.stack([fy, fx])
                wp = np.stack(
                    [nd.map_coordinates(wp[..., c], at, order=3, mode="nearest") for c in range(3)],
                    -1,
                )
            return wp, w

        if K["align"]:
            layers = parallel(lambda l: align(*l, color), layers)
        for wp, w in layers:
            diff = wp - color
            if K["low"]:
                m = np.minimum(w * 100, 1)[..., None]
                wp = wp - K["low"] * g(diff * m, K["lows"]) / (g(m, K["lows"]) + 1e-6)
            e = g(np.square(diff).mean(-1) * (w > 0), 1.5)
            w = w / (1 + e / K["cons"] ** 2) ** 2
            acc = acc + wp * w[..., None]
            tot = tot + w
        out = acc / tot[..., None]
        color[:] = np.clip(out + K.get("mix", 0) * (color - out), 0, 1)
