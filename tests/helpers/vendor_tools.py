"""Runs a build's scripts under the stand-in for Vivado, and installs Python packages apart from hlocc's own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hlocc.support.cache import locked

ZYNQ = Path(__file__).parents[1] / "runtime/boards/zynq"


def vivado(script, *arguments, slack="0.5"):
    if not (tclsh := shutil.which("tclsh")):
        pytest.skip("there is no tclsh")
    settings = {"SCRIPT": str(script), "SLACK": slack}
    return subprocess.run([tclsh, ZYNQ / "vivado.tcl", *arguments], env=settings, capture_output=True, text=True)


def environment(cache, *requirements):
    """The `bin` of a virtual environment with these packages, which pytest's cache keeps."""
    folder = cache.mkdir("".join(filter(str.isalnum, "".join(requirements))))
    with locked(folder / "lock"):  # Another worker may be installing the same.
        if not (folder / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", *requirements], check=True)
            (folder / "complete").touch()
    return folder / "bin"
