"""Each command on the architecture `pipeline`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pipeline_samples import residual

from hlocc.passes.pipeline.order import PIPELINE_PASSES
from hlocc.sim import tools

PIPELINE = "net.hlo --set architecture=pipeline --set interval=12"


@pytest.fixture
def hlocc(hlocc):
    Path("net.hlo").write_text(residual(3, 4))
    return hlocc


def test_a_build_is_verified_reported_and_dumped(hlocc):
    assert "arg0: 12 beats of 1 lane, 8 bits" in hlocc(f"compile {PIPELINE}").stdout
    hlocc("compile net.hlo --set architecture=pipeline --set interval=0", 3)
    verdict = json.loads(hlocc("verify build/net --on icarus --json").stdout)
    assert (verdict["interval"], verdict["items"], verdict["host_ops"]) == (12, 32, [])
    assert "through a FIFO" in Path("build/net/report.html").read_text()
    assert "convolution(" in hlocc("dump build/net --after-opt").stdout
    assert "ran past 3 cycles" in hlocc("verify build/net --on icarus --max-cycles 3", 1).output


def test_every_pass_is_listed_and_can_be_dumped(hlocc):
    listed = [row["name"] for row in json.loads(hlocc("passes --json").stdout)["passes"] if row["level"] == "pipeline"]
    assert listed == [step.name for step in PIPELINE_PASSES]
    assert all("out0: " in hlocc(f"dump {PIPELINE} --after {name}").stdout for name in listed)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"dump {PIPELINE} --after tile", "only with --set architecture=core"),
        ("dump net.hlo --after fold", "only with --set architecture=pipeline"),
        (f"dump {PIPELINE} --split kernels", "--split needs architecture=core"),
        (f"ops {PIPELINE}", "needs architecture=core"),
        (f"run {PIPELINE} --profile", "--profile needs architecture=core"),
        (f"verify {PIPELINE} --on pynq", "the device pynq needs architecture=core"),
        (f"bitstream {PIPELINE} --target ulx3s", "needs architecture=core"),
    ],
)
def test_what_only_one_architecture_has_is_refused(hlocc, line, cause):
    assert cause in hlocc(line, 3).output


def test_explore_trades_the_interval_for_area(hlocc):
    line = "explore net.hlo --set architecture=pipeline --sweep interval=1,12 --json"
    wide, narrow = (point["estimate"] for point in json.loads(hlocc(line).stdout)["points"])
    assert (wide["interval"], narrow["interval"]) == (1, 12) and wide["luts"] > 2 * narrow["luts"]


def test_explore_s_table_gives_the_interval_that_each_pipeline_has(hlocc):
    head, core, pipeline = hlocc("explore net.hlo --sweep architecture=core,pipeline").stdout.splitlines()[:3]
    assert [line.lstrip("* ").split()[1] for line in (head, core, pipeline)] == ["cycles/item", "-", "1"]


@pytest.mark.long
def test_the_cpp_s_testbench_passes_without_a_warning_and_fails_after_an_edit(hlocc):
    hlocc(f"compile {PIPELINE} --emit hls")
    make = ["make", "-C", "build/net/hls", f"CXX={tools.compiler()}", f"HLOCC={sys.executable} -m hlocc"]
    assert "PASS: 3 items" in tools.call([*make, "CXXFLAGS=-Werror"])
    (path,) = Path("build/net/hls").glob("stage1*.cpp")
    path.write_text(path.read_text().replace(" + ", " - ", 1))
    assert subprocess.run(make, capture_output=True).returncode
