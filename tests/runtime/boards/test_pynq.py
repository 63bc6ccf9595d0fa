"""The runner and the device `pynq`, in a process of their own, on a simulated Zynq. A script stands in for ssh.

The quick tests have a stand-in for the package `pynq`. The long ones have its releases, under NumPy 1.26.
"""

import ast
import os
import pickle
import subprocess
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from vendor_tools import ZYNQ, environment, vivado

import hlocc
from hlocc.backends.platforms import simulated_platform
from hlocc.cli.main import hlocc as commands
from hlocc.ir.core import registers
from hlocc.ir.hlo.packing import is_packable
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import TYPES
from hlocc.runtime.boards import run_pynq
from hlocc.runtime.boards.pynq import PynqOverSsh
from hlocc.runtime.builds.manifest import FORMAT
from hlocc.runtime.memory import encode

MODEL = """ENTRY e {
  x = s32[24] parameter(0)
  size = s32[] parameter(1)
  k = s32[24] constant({0, 1, 4, 9, 6, 5, 6, 9, 4, 1, 0, 1, 4, 9, 6, 5, 6, 9, 4, 1, 0, 1, 4, 9})
  a = s32[24] add(x, k)
  b = s32[24] multiply(a, x)
  c = s32[24] subtract(b, x)
  ROOT d = s32[<=24] set-dimension-size(c, size), dimensions={0}
}"""
PACKED = """ENTRY e {
  x = u4[3,5] parameter(0)
  k = u4[3,5] constant({{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}, {10, 11, 12, 13, 14}})
  ROOT y = u4[3,5] add(x, k)
}"""
X = np.arange(24, dtype=np.int32)
MEMORY_BYTES = 8192
RELEASES = [pytest.param(("pynq==3.1.2", "pynqmetadata==0.1.9"), marks=pytest.mark.long, id="3.1")]
RELEASES += [pytest.param(("pynq==4.0.0",), marks=pytest.mark.long, id="4.0")]
BESIDE_PYNQ = "numpy==1.26.4", "pycparser==2.22"  # pynq imports a module that pycparser 3 lacks.
EVERY_PYNQ = pytest.mark.parametrize("pynq", [pytest.param((), id="stand-in"), *RELEASES], indirect=True)


def expected(x):
    return (x + X * X % 10) * x - x


@pytest.fixture
def pynq(request, tmp_path, monkeypatch, cache):
    """Puts `ssh`, and the board's `sudo` and `python3`, on PATH. Gives that Python."""
    packages = getattr(request, "param", ())
    python = environment(cache, *packages, *BESIDE_PYNQ) / "python" if packages else sys.executable
    path = f"{ZYNQ}:{ZYNQ / ('real' if packages else 'stand_in')}"
    scripts = {
        "ssh": 'while [ "$1" != -- ]; do shift; done; echo Welcome; exec sh -c "$3"',
        "sudo": '[ "$1 $2 $3" = "-n bash -lc" ] && exec sh -c "$4"',
        "python3": f'PYTHONPATH="{path}" exec "{python}" "$@"',
    }
    (tmp_path / "bin").mkdir()
    for name, text in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("ZYNQ_FOLDER", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "bin/python3"


@pytest.fixture
def board(request, tmp_path, verilator, pynq):
    """A build with its bitstream, whose design serves the calls of chip.py. `notes` says what PYNQ did."""
    settings = dict(getattr(request, "param", {}))
    executable = hlocc.compile(settings.pop("model", MODEL), "xc7z020", lanes=1, **settings)
    executable.save(build := tmp_path / "net")
    assert vivado(build / "vivado/zynq.tcl").returncode == 0
    requests, replies, notes = tmp_path / "requests", tmp_path / "replies", []
    for pipe in (requests, replies):
        os.mkfifo(pipe)

    def serve():
        own = {"note": notes.append, "start": lambda: platform.memory.start}
        while request := requests.read_bytes():
            name, *arguments = pickle.loads(request)
            replies.write_bytes(pickle.dumps((own.get(name) or getattr(platform, name))(*arguments)))

    with closing(simulated_platform(executable)) as platform:
        (server := threading.Thread(target=serve, daemon=True)).start()
        yield SimpleNamespace(build=build, notes=notes, handoff=next(build.glob("vivado/*.hwh")))
        requests.write_bytes(b"")
        server.join()


def run_alone(pynq, **arrays):
    np.savez("in.npz", **arrays)
    return subprocess.run([pynq, "net/driver/run_pynq.py", "in.npz", "out.npz"], capture_output=True, text=True)


@EVERY_PYNQ
def test_the_runner_works_alone_at_the_right_clock(board, pynq):
    done = run_alone(pynq, arg0=X.astype(np.int64), arr_1=5)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load("out.npz")["out0"], expected(X)[:5])
    assert board.notes[0] == "100 MHz" and board.notes[-1] == "freed"  # The handoff's divisors would give 62.5.
    assert "out.npz exists" in run_alone(pynq, arg0=X, arg1=5).stderr


@EVERY_PYNQ
@pytest.mark.parametrize("board", [{"model": PACKED}], indirect=True)
def test_the_runner_packs_narrow_arguments_and_unpacks_results(board, pynq):
    x = X[:15].astype(np.uint8).reshape(3, 5)
    done = run_alone(pynq, arg0=x.view("V1"))
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load("out.npz")["out0"].view(np.uint8), 2 * x % 16)


@EVERY_PYNQ
def test_the_clock_is_never_faster_than_vivado_allowed_and_a_failed_check_is_named(board, pynq):
    board.handoff.write_text(board.handoff.read_text().replace("100.000000", "160.000000"))
    assert "past its bound" in run_alone(pynq, arg0=X, arg1=25).stderr
    assert board.notes[0] == "142.857 MHz"  # The nearest would be 166.7.


@EVERY_PYNQ
@pytest.mark.parametrize("board", [{"host_ops": "multiply"}], indirect=True)
def test_a_workstation_runs_a_program_with_a_share_for_the_host(board, pynq):
    assert "run it with hlocc --on pynq --ssh" in run_alone(pynq, arg0=X, arg1=5).stderr
    with hlocc.load(board.build).open("pynq", ssh="root@board", memory_bytes=MEMORY_BYTES) as device:
        x = device.put(X)
        np.testing.assert_array_equal(device.run(x, 24)[0], expected(X))
        with pytest.raises(hlocc.DeviceError, match="past its bound"):
            device.run(x, 25)
        before = board.notes.count("flush")
        np.testing.assert_array_equal(device.run(-X, 5)[0], expected(-X)[:5])
        assert board.notes.count("flush") - before == 2  # At the start and after the host's share, not for each array.
        assert device.stats.cycles == device.stats.elapsed_cycles > 0
    assert board.notes[-1] == "freed"


@pytest.mark.parametrize("pynq", RELEASES, indirect=True)
def test_pynq_loads_what_the_script_writes_but_not_with_an_xsa_of_the_same_stem(board, pynq):
    load = [
        pynq,
        "-c",
        "import pynq, sys; pynq.Overlay(sys.argv[1], download=False)",
        board.handoff.with_suffix(".bit"),
    ]
    assert subprocess.run(load).returncode == 0
    next(board.build.glob("vivado/*.xsa")).rename(board.handoff.with_suffix(".xsa"))
    assert "UnknownInputFileExtension" in subprocess.run(load, capture_output=True, text=True).stderr


def test_verify_reaches_a_board_through_ssh(board):
    np.savez("in.npz", X, 7)
    result = CliRunner().invoke(commands, ["verify", "net", "-i", "in.npz", "--on", "pynq", "--ssh", "root@board"])
    assert result.exit_code == 0 and "PASS" in result.output, result.output


def test_a_lost_connection_and_a_refused_login_are_errors(board):
    platform = PynqOverSsh("root@board", board.handoff.with_suffix(".bit"), MEMORY_BYTES, 1)
    platform._requests.close()
    with pytest.raises(hlocc.DeviceError, match="the connection to root@board was lost"):
        platform.read_register(0)
    assert board.notes[-1] == "freed"
    (board.build.parent / "bin/sudo").write_text("#!/bin/sh\necho 'sudo: a password is required' >&2\n")
    with pytest.raises(hlocc.ToolError, match="at me@board: sudo: a password is required; log in as root"):
        hlocc.load(board.build).open("pynq", ssh="me@board")


def test_ctrl_c_at_the_terminal_does_not_end_the_connection(board):
    ssh = board.build.parent / "bin/ssh"
    ssh.write_text(ssh.read_text().replace("echo Welcome", "kill -INT $$"))
    with closing(PynqOverSsh("root@board", board.handoff.with_suffix(".bit"), MEMORY_BYTES, 1)) as platform:
        assert platform.read_register(run_pynq.CONTROL) & run_pynq.IDLE


def test_hlocc_on_the_board_itself_needs_no_ssh(board, monkeypatch):
    executable = hlocc.load(board.build)
    with pytest.raises(hlocc.Error, match="unexpected keyword argument 'bitstrem'"):
        executable.open("pynq", bitstrem="a.bit")
    with pytest.raises(hlocc.Error, match=r"zynq\.tcl makes it"):
        executable.open("pynq", bitstream="a.bit")
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(hlocc.ToolError, match=r"needs the package pynq.*--ssh"):
        executable.open("pynq")
    del sys.modules["pynq"]
    for folder in (ZYNQ, ZYNQ / "stand_in"):
        monkeypatch.syspath_prepend(folder)
    with executable.open("pynq", memory_bytes=MEMORY_BYTES) as device:
        np.testing.assert_array_equal(device.run(X, 24)[0], expected(X))


def test_the_runner_needs_only_numpy_and_pynq_and_has_the_registers_right():
    with open(run_pynq.__file__) as file:
        nodes = list(ast.walk(ast.parse(file.read(), feature_version=(3, 10))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names == {"numpy", "pynq"}
    truth = {**vars(registers), **registers.Control.__members__, **registers.Fault.__members__}
    truth |= {**registers.Register.__members__, "FORMAT": FORMAT}
    numbers = {name: value for name, value in vars(run_pynq).items() if name.isupper() and type(value) is int}
    assert numbers == {name: truth[name] for name in numbers} and len(numbers) > 15


class Recorder(dict):
    write = dict.__setitem__

    def read(self, address, size):
        assert size == len(self[address])
        return self[address]


@pytest.mark.parametrize("element", TYPES.values(), ids=str)
def test_the_runner_lays_out_every_type_as_hlocc_does(element):
    array, shape = np.array([1, 0, -1, 0, 1]).astype(element.dtype), ArrayShape(element, (5,))
    saved = array if element.dtype.isbuiltin == 1 else array.view(f"V{element.bytes}")
    for packed in {False, is_packable(shape)}:
        slot, memory = run_pynq._Slot("arg0", str(shape), 0, packed), Recorder()
        slot.write(memory, saved)
        assert memory == {0: encode(array, shape, packed=packed)}
        assert slot.read(memory).tobytes() == encode(array, shape)


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        ("s8[1]", [128]),
        ("u32[]", -1),
        ("s32[]", 0.5),
        ("f16[]", 1e9),
        ("pred[]", 2),
        ("bf16[]", 1.0),
        ("s8[<=1]", [1, 2]),
    ],
)
def test_the_runner_refuses_an_argument_that_would_change(shape, value):
    with pytest.raises(run_pynq.BoardError, match="arg0"):
        run_pynq._Slot("arg0", shape, 0).write(Recorder(), value)
