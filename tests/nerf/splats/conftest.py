import numpy as np
import pytest

from nerf.splats import Gaussians
from scene_search import Cameras


@pytest.fixture(scope="session")
def camera():
    """One that looks at a `cloud`, with its principal point off centre."""
    return Cameras.look_at((1.5, -2, 0.5), (0, 0, 0), size=(150, 130)).replace(principal=(70, 60))


@pytest.fixture(scope="session")
def cloud():
    """Makes the same random Gaussians each time, with so many terms of harmonics."""

    def make(count=400, terms=15):
        rng = np.random.default_rng(0)

        def normal(*shape):
            return rng.standard_normal((count, *shape), np.float32)

        return Gaussians(
            scales=np.exp(0.8 * normal(3) - 3),
            opacities=rng.uniform(0.01, 0.99, count).astype("f"),
            positions=normal(3),
            rotations=normal(4),
            colors=0.5 + normal(3) / 4,
            harmonics=normal(terms, 3) / 9,
        )

    return make


@pytest.fixture(scope="session")
def ply():
    """Makes the bytes of an Inria PLY from Gaussians, less the columns to `drop`."""

    def make(g, drop=(), comment="", kind="float"):
        rest = g.harmonics.transpose(0, 2, 1).reshape(len(g), -1)
        groups = {
            "f_dc_": (g.colors - 0.5) / 0.28209479,
            "f_rest_": rest,
            "scale_": np.log(g.scales),
        }
        columns = dict(zip("xyz", g.positions.T, strict=True))
        columns["opacity"] = np.log(g.opacities / (1 - g.opacities))
        for prefix, values in (groups | {"rot_": g.rotations}).items():
            columns |= {f"{prefix}{i}": column for i, column in enumerate(values.T)}
        names = sorted(columns.keys() - set(drop))
        header = f"ply\nformat binary_little_endian 1.0\n{comment}element vertex {len(g)}\n"
        header += "".join(f"property {kind} {name}\n" for name in names) + "end_header\n"
        rows = np.column_stack([columns[name] for name in names])
        return header.encode() + rows.astype("<f4" if kind == "float" else "<f8").tobytes()

    return make
