"""The files that take a build into other tools. Vivado is not to be had, so Tcl stands in for it."""

import os
import re
import subprocess

import pytest
import yaml
from vendor_tools import environment, vivado

import hlocc

MODEL = "HloModule a.b-c\nENTRY e { x = s32[24] parameter(0) ROOT y = s32[24] add(x, x) }"


def built(tmp_path, target, **settings):
    hlocc.compile(MODEL, target, lanes=1, **settings).save(folder := tmp_path / "a [build] $here", emit=["verilog"])
    return folder


@pytest.mark.parametrize(
    ("target", "settings", "arguments", "expected"),
    [
        ("xc7z020", {}, (), ["-part|xc7z020clg400-1", ":processing_system7|", "apply_board_preset 0", "ps/S_AXI_HP0"]),
        ("pynq-z2", {"memory_ports": 2}, (), ["CONFIG.PCW_USE_S_AXI_HP2|1", "ps/S_AXI_HP2_ACLK", "lacks the board"]),
        ("kv260", {}, (), ["-part|xck26-", "board_part|xilinx.com:kv260_som:part0:1.10", "S_AXI_GP3|1", "_HP1_FPD"]),
        ("xc7z020", {}, ("xczu7ev", "a:b:c:1"), ["-part|xczu7ev", ":zynq_ultra_ps_e|", "apply_board_preset 1"]),
    ],
)
def test_a_zynq_gets_a_bitstream_with_every_port_connected(tmp_path, target, settings, arguments, expected):
    build = built(tmp_path, target, **settings)
    done = vivado(build / "vivado/zynq.tcl", *arguments)
    assert done.returncode == 0, done.stderr
    assert [text for text in expected if text not in done.stdout] == []
    assert all(f"{path}}}" in done.stdout for path in (build / "rtl").glob("*.*v"))
    buses = re.findall(r"wire (\w+)_awvalid", (build / "rtl/hlocc_top.v").read_text())
    assert set(re.findall(r"accelerator/(\w+)", done.stdout)) == {*buses, "ap_clk", "ap_rst_n"}
    (bitstream,) = build.glob("vivado/*.bit")
    assert bitstream.stem == f"hlocc_{hlocc.load(build).summary['design']}"
    assert bitstream.with_suffix(".hwh").exists() and not bitstream.with_suffix(".xsa").exists()
    assert any(build.glob("vivado/*.xsa")) == ("lacks the board" not in expected)


def test_a_design_that_misses_its_timing_fails_and_gets_no_bitstream(tmp_path):
    build = built(tmp_path, "xc7z020")
    assert vivado(build / "vivado/zynq.tcl").returncode == 0  # What this leaves is of the Verilog before an edit.
    for script in ("zynq", "out_of_context"):
        assert "misses its timing" in vivado(build / f"vivado/{script}.tcl", slack="-0.2").stderr
    assert not [path for suffix in ("bit", "hwh", "xsa") for path in build.glob(f"vivado/*.{suffix}")]


@pytest.mark.parametrize(("target", "part"), [("fpga", "xc7a200t"), ("xc7a35t", "xc7a35t")])
def test_a_part_without_processors_gets_only_a_run_out_of_context(tmp_path, target, part):
    build = built(tmp_path, target, clock_mhz=125)
    (script,) = (build / "vivado").iterdir()
    done = vivado(script)
    assert done.returncode == 0, done.stderr
    assert f"synth_design|-mode|out_of_context|-top|hlocc_top|-part|{part}" in done.stdout
    assert all(f"{path}}}" in done.stdout for path in (build / "rtl").glob("*.*v"))
    assert "-period 8.000 [get_ports ap_clk]" in next(build.glob("vivado/*/clock.xdc")).read_text()
    assert not (build / "driver/run_pynq.py").exists()


def test_each_master_declares_its_bursts(tmp_path):
    top = (built(tmp_path, "pynq-z2", memory_ports=2, memory_outstanding=4) / "rtl/hlocc_top.v").read_text()
    declared = "MAX_BURST_LENGTH 16, NUM_READ_OUTSTANDING 4, NUM_WRITE_OUTSTANDING 4, SUPPORTS_NARROW_BURST 0"
    assert re.findall(rf'"{declared}" \*\)\n.* (\w+)_awid', top) == ["m_axi_gmem0", "m_axi_gmem1"]


def test_the_core_file_lists_every_source_for_any_family(tmp_path):
    build = built(tmp_path, "ecp5-85f")
    core = yaml.safe_load((build / "hlocc.core").read_text())
    assert core["name"] == "hlocc:models:a_b_c:0"
    listed = [next(iter(file)) if isinstance(file, dict) else file for file in core["filesets"]["rtl"]["files"]]
    assert {build / name for name in listed} == set(build.glob("rtl/*.*v*"))
    assert not (build / "vivado").exists()


@pytest.mark.long
def test_fusesoc_lints_a_build(tmp_path, verilator, cache):
    hlocc.compile(MODEL).save(tmp_path / "net")
    tools = environment(cache, "fusesoc==2.4.7")
    settings = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    command = ["fusesoc", "--cores-root", "net", "run", "--target", "lint", "hlocc:models:a_b_c"]
    subprocess.run(command, cwd=tmp_path, env=settings, check=True)
