"""Kernels run on a host where neither the package nor the home folder can be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import recsys_stream

PROGRAM = """
from recsys_stream.numerics.doubling import double
print(double(21))
"""
KERNEL = """
from recsys_stream.numerics.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


def test_a_kernel_runs_with_no_writable_home_or_package_folder(tmp_path):
    package = tmp_path / "recsys_stream"
    shutil.copytree(Path(recsys_stream.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "numerics" / "doubling.py").write_text(KERNEL)
    # Permissions would not stop root. A file where a folder must go stops everybody.
    (package / "numerics" / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    env = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    env |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=env, text=True) == "42\n"
    assert not list((tmp_path / "tmp").iterdir())
