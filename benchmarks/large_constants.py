"""Compiles one step of SmolLM2-135M with its weights as constants, and gives the time, the memory and the build's size.

python benchmarks/large_constants.py [--bits 4]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np

import hlocc

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import chat

# A child's peak memory starts at its parent's, so a small process stands between this one and the compiler.
MEASURE = """
import resource, sys
from timed import timed
print(timed(*sys.argv[1:]), f"and {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6:,.0f} MB")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--bits", type=int, default=8, choices=[8, 4])
    config, weights = chat.load(parser.parse_args().bits)
    weights = jax.device_put(weights)
    size = sum(x.size * jax.dtypes.itemsize_bits(x.dtype) // 8 for x in jax.tree.leaves(weights))
    with tempfile.TemporaryDirectory() as scratch:
        model, build = Path(scratch, "step.hlo"), Path(scratch, "build")
        arguments = chat.empty_cache(config, chat.BLOCK), np.int32(0), np.int32(0)
        hlocc.export(model, partial(chat.step, config, weights), *arguments, donate_argnums=0)
        command = [sys.executable, "-c", MEASURE, "compile", str(model), "-o", str(build)]
        subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | {"HLOCC_CACHE_DIR": scratch}, check=True)
        built = sum(path.stat().st_size for path in build.rglob("*") if path.is_file())
    print(f"The build has {built:,} bytes, which is {built / size:.3f} times the weights' {size:,}.")


if __name__ == "__main__":
    main()
