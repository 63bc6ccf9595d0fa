"""Holds the cycles of a few benchmarks, so that a slowdown fails the build."""

from pathlib import Path

import pytest

import hlocc
from hlocc.driver.options import Options, Source
from hlocc.verify.running import Conditions
from hlocc.verify.verification import Job, verify

MODELS = Path(__file__).parent.parent / "benchmarks" / "models"
SETTINGS = {"macs": 64, "dsps": 256, "scratchpad_bytes": 262_144}
SLACK = 0.02
"""A change may trade this little speed for area. A larger gain fails too, so that its figure is lowered and held."""


@pytest.mark.parametrize(
    ("name", "memory", "cycles"),
    [
        ("gemm_int8_64", "ideal", 4454),
        ("gemm_int8_64", "ddr", 4868),
        ("conv_int8", "ddr", 9492),
        ("softmax", "ddr", 9343),
        ("transpose", "ddr", 9907),
        ("leflow_max_pool", "ideal", 613),
    ],
)
def test_cycles_are_held_and_foreseen(verilator, name, memory, cycles):
    options = Options("fpga", SETTINGS | {"memory": memory}, host_fallback=False)
    verdict = verify(Job(Source(MODELS / f"{name}.hlo"), options))
    assert not verdict.problems
    assert verdict.report["cycles"] == pytest.approx(cycles, rel=SLACK)
    assert verdict.report["estimate"]["cycles"] == pytest.approx(verdict.report["cycles"], rel=0.05)


@pytest.mark.parametrize(("name", "cycles"), [("resnet8_int8", 199_382), ("autoencoder", 76_023), ("lstm", 10_343)])
def test_networks_are_held_by_estimate(name, cycles):
    """What passes between layers shows only in these, and they take too long to simulate here."""
    assert hlocc.compile(MODELS / f"{name}.hlo", **SETTINGS).manifest.cycles == pytest.approx(cycles, rel=SLACK)


@pytest.mark.parametrize(
    "name", ["gemm_int8_64", "conv_int8", "vector_add", pytest.param("resnet8_int8", marks=pytest.mark.long)]
)
def test_by_its_model_the_cpp_takes_at_most_twice_the_verilogs_cycles(name):
    options = Options("fpga", SETTINGS, host_fallback=False)
    verdict = verify(Job(Source(MODELS / f"{name}.hlo"), options, Conditions(on="hls")))
    assert not verdict.problems
    assert 0.9 < verdict.report["modelled_cycles"] / verdict.report["estimate"]["cycles"] < 2


@pytest.mark.long
def test_the_estimate_holds_where_the_engine_and_a_kernel_read_one_bank(verilator):
    verdict = verify(Job(Source(MODELS / "ds_cnn.hlo"), Options("xc7z020", {"luts": 30_000}, host_fallback=False)))
    assert not verdict.problems
    assert verdict.report["estimate"]["cycles"] == pytest.approx(verdict.report["cycles"], rel=0.05)
