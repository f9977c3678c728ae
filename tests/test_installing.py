import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement


@pytest.mark.parametrize(
    ("python", "platform", "machine", "wanted"),
    [
        ("3.14", "linux", "x86_64", True),
        ("3.14", "darwin", "arm64", True),
        ("3.14", "win32", "AMD64", True),
        ("3.14", "linux", "aarch64", False),
        ("3.15", "linux", "x86_64", False),
    ],
)
def test_pycolmap_is_asked_for_only_where_it_has_a_wheel(python, platform, machine, wanted):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["optional-dependencies"]["capture"])
    (marker,) = (each.marker for each in requirements if each.name == "pycolmap")
    place = {"python_version": python, "sys_platform": platform, "platform_machine": machine}
    assert marker.evaluate(place) == wanted


def test_kernels_run_with_nowhere_to_cache_them():
    script = """
import numpy as np, nerf, scorers.models.int8, scorers.things.picture_query, scene_search.synthetic
from nerf.fast import packing
assert packing.pack(np.ones((1, 16), np.float32))[0][0, 0] == 512
assert not packing._pack.stats.cache_path
"""
    # This leaves Numba one place to look, and nothing there.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-c", script], env=os.environ | nowhere, check=True)
