import os
import shutil
import subprocess
import sys
from pathlib import Path

import nerf

KERNEL = """
from nerf.kernels.compiling import kernel
from nerf.number import NUMBER

@kernel
def number():
    return NUMBER
"""


def test_a_cached_kernel_notices_a_change_to_another_file(tmp_path):
    package = tmp_path / "nerf"
    shutil.copytree(Path(nerf.__file__).with_name("kernels"), package / "kernels")
    (package / "__init__.py").touch()
    (package / "example.py").write_text(KERNEL)
    script = "from nerf.example import number; print(number(), len(number.stats.cache_hits))"

    def value_and_cache_hits(number):
        (package / "number.py").write_text(f"NUMBER = {number}")
        command = [sys.executable, "-B", "-c", script]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert value_and_cache_hits(1) == ["1", "0"]
    assert value_and_cache_hits(1) == ["1", "1"]
    assert value_and_cache_hits(2) == ["2", "0"]
