"""The testbench, the Makefile and the script for Vitis HLS, as a user runs them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hls_samples import ADD, CHECKED, CNN, FEEDS, MIXED, SANITIZERS, edit

import hlocc
from hlocc.sim import tools

STUBS = """
foreach name {open_project set_top open_solution set_part create_clock config_compile config_interface csim_design
              config_array_partition csynth_design cosim_design export_design} {
  proc $name args "puts \\[concat $name \\$args\\]"
}
proc add_files args {
  if {![file isfile [lindex $args [expr {[lindex $args 0] eq "-tb"}]]]} { error "no such file: $args" }
  puts [concat add_files $args]
}
source [lindex $argv 0]
"""

HOST = r"""
#include <cassert>
#include <cstdint>
// The IP's registers, as UG1399 gives them for ap_ctrl_hs. A start runs the C++ on the addresses that they hold.
static uint32_t registers[32] = {4};
static void write_register(int offset, uint32_t value);
static uint32_t read_register(int offset) {
  const uint32_t value = registers[offset / 4];
  registers[0] &= ~2u;
  return value;
}
#define HLOCC_IP_WRITE(ip, offset, value) write_register(offset, value)
#define HLOCC_IP_READ(ip, offset) read_register(offset)
#include "hlocc_ip.h"
#include "hlocc_top.h"

template <class T> T *pointer(int offset) {
  return (T *)(registers[offset / 4] + (uint64_t(registers[offset / 4 + 1]) << 32));
}
static void write_register(int offset, uint32_t value) {
  registers[offset / 4] = value;
  if (offset) return;
  using hlocc::Beat;
  hlocc_top(pointer<Beat>(0x10), pointer<uint64_t>(0x1c), pointer<uint32_t>(0x28),
            pointer<Beat>(0x34), pointer<Beat>(0x40));
  registers[0] = 6;
}
void hlocc::serve_host() { assert(false); }

int main() {
  alignas(64) static int32_t words[HLOCC_IP_BUFFERS][64];
  uint64_t table[HLOCC_IP_BUFFERS], buffers[HLOCC_IP_BUFFERS];
  uint32_t mailbox[HLOCC_IP_MAILBOX_WORDS], detail;
  for (int n = 0; n < HLOCC_IP_BUFFERS; ++n) buffers[n] = uint64_t(words[n]);
  const hlocc_ip ip = {nullptr, table, mailbox, uint64_t(table), uint64_t(mailbox)};
  words[ARGUMENT][0] = 7;
  assert(hlocc_ip_start(&ip, buffers) && hlocc_ip_poll(&ip, &detail) == HLOCC_IP_FINISHED && words[RESULT][0] == 49);
  words[ARGUMENT][0] = -7;
  assert(hlocc_ip_start(&ip, buffers) && hlocc_ip_poll(&ip, &detail) == HLOCC_IP_FAILED && detail == 0);
  registers[0] = ~0u;  // An absent IP reads as all ones on some buses, and as zero on others.
  assert(!hlocc_ip_start(&ip, buffers));
  registers[0] = 0;
  assert(!hlocc_ip_start(&ip, buffers));
  mailbox[HLOCC_IP_WAITING] = 1 + hlocc::OUTFEED;
  assert(hlocc_ip_poll(&ip, &detail) == HLOCC_IP_BLOCKED && detail == hlocc::OUTFEED);
  hlocc_ip_grant(&ip, detail);
  assert(hlocc_ip_poll(&ip, &detail) == HLOCC_IP_RUNNING && mailbox[hlocc::GRANTED + hlocc::OUTFEED] == 1);
}
"""


def saved(folder, model, **settings):
    hlocc.compile(model, **settings).save(build := folder / "my modèl's $build", emit=["hls"])
    return build / "hls"


def make(folder, *words, flags="-O0", succeeds=True):
    command = ["make", "-C", folder, f'HLOCC="{sys.executable}" -m hlocc', f"CXXFLAGS={flags} -Werror", *words]
    environment = os.environ | {"PATH": tools.search_path(tools.compiler())}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout


def test_the_testbench_passes_under_the_sanitizers(tmp_path):
    printed = make(saved(tmp_path, CNN), f"INPUTS={CNN.with_suffix('.npz')}", flags=" ".join(SANITIZERS))
    assert "PASS: 0 of 160 elements differ" in printed and "modelled, not measured" in printed


def test_the_testbench_knows_narrow_complex_and_dynamic_arrays(tmp_path):
    assert "PASS: 0 of " in make(saved(tmp_path, MIXED))


def test_the_testbench_plays_the_feeds_and_the_hosts_share_and_finds_a_fault(tmp_path):
    folder, items = saved(tmp_path, FEEDS, host_ops="sine"), np.linspace(1, 2, 35, dtype=np.float32).reshape(7, 5)
    np.savez(tmp_path / "my inputs.npz", arg0=np.int32(7), arg1=np.ones(5, np.float32), infeed0=items)
    assert "PASS: 0 of 75 elements differ" in make(folder, f"INPUTS={tmp_path / 'my inputs.npz'}")
    edit(folder / "kernels.cpp", "in_0 + in_1", "in_0 * in_1")
    assert "outfeed0[0]: element 0 is 0.8414" in make(folder, succeeds=False)
    # Vectors that are made from the faulty C++ still hold the reference's results.
    assert "FAIL: 40 of 75" in make(folder, f"INPUTS={tmp_path / 'my inputs.npz'}", succeeds=False)

    vectors = folder / "work/vectors.bin"
    vectors.write_bytes(vectors.read_bytes()[:-20])
    assert "FAIL: the vectors are damaged" in make(folder, succeeds=False)


@pytest.mark.skipif(not shutil.which("tclsh"), reason="needs Tcl")
def test_the_script_is_sound_tcl_and_names_files_that_exist(tmp_path):
    folder = saved(tmp_path, ADD, target="xc7z020", clock_mhz=125)
    (tmp_path / "stubs.tcl").write_text(STUBS)
    lines = make(folder, "vitis", f"VITIS=HLOCC_COSIM=1 tclsh {tmp_path / 'stubs.tcl'}").splitlines()
    assert {"set_top hlocc_top", "set_part xc7z020clg400-1", "create_clock -period 8"} <= set(lines)
    assert "config_array_partition -complete_threshold 4" in lines
    assert "add_files ../kernels.cpp -cflags -std=c++14" in lines
    steps = [line.split()[0] for line in lines if "_design" in line]
    assert steps == ["csim_design", "csynth_design", "cosim_design", "export_design"]


def test_the_driver_of_the_ip_is_c_and_runs_it(tmp_path):
    folder, image = saved(tmp_path, CHECKED), hlocc.compile(CHECKED).manifest.image
    (folder / "host.cpp").write_text(HOST)
    entries = f"-DARGUMENT={image.arguments[0].entry}", f"-DRESULT={image.results[0].entry}"
    tools.call(
        [tools.compiler(), "-std=c++14", *entries, "host.cpp", *(folder / "files.f").read_text().split()], cwd=folder
    )
    tools.call([folder / "a.out"])
    tools.call([tools.compiler(), "-xc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "hlocc_ip.h"], cwd=folder)
