"""Runs `--on serial` through pySerial and a pseudo-terminal, with the simulated SoC at the other end of a bad cable."""

import os
import select
import threading
import tty
from dataclasses import replace

import numpy as np
import pytest
from least_model import ADD

import hlocc
from hlocc.backends.interface import verilog_of
from hlocc.runtime.boards import serial_port
from hlocc.runtime.boards.soc import SocPlatform
from hlocc.runtime.memory import DeviceMemory
from hlocc.sim.soc.simulator import SimulatedLine
from hlocc.sim.soc.system import System
from hlocc.sim.verilate import hash_of

X = np.arange(24, dtype=np.int32) * 1001


@pytest.fixture(scope="module")
def executable():
    return hlocc.compile(ADD, "ulx3s")


def powered(executable):
    verilog = verilog_of(executable)
    return SimulatedLine(System.around(executable.manifest, verilog, simulated=True), verilog)


class Cable:
    """Relays between a pseudo-terminal and a board, whose clock runs all the while. `to_*` may damage the bytes."""

    def __init__(self, board):
        self.board, self.to_board, self.to_host = board, bytes, bytes
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self._plugged = True
        self._thread = threading.Thread(target=self._relay)
        self._thread.start()

    def _relay(self):
        while self._plugged:
            sent = os.read(self._master, 1 << 16) if select.select([self._master], [], [], 0.01)[0] else b""
            if answer := self.board.transfer(sent and self.to_board(sent), 0, 200):
                os.write(self._master, self.to_host(answer))
        os.close(self._master)
        os.close(self._slave)

    def unplug(self):
        self._plugged = False
        self._thread.join()


@pytest.fixture
def cable(executable, monkeypatch):
    monkeypatch.setattr(serial_port, "_SETTLING_SECONDS", 0.05)
    board = powered(executable)
    cable = Cable(board)
    yield cable
    cable.unplug()
    cable.board.close()
    board.close()


def flipping(place):
    """Flips a bit of that byte, in every piece that is long enough to have one."""
    return lambda data: data if len(data) <= place else data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]


def test_a_board_runs_keeps_buffers_and_is_opened_again(executable, cable):
    for _ in range(2):
        with executable.open("serial", port=cable.port) as device:
            kept = device.put(X)
            assert device.run(kept, X)[0].tolist() == (2 * X).tolist()
            assert device.run(kept, -X)[0].tolist() == [0] * 24
            with pytest.raises(hlocc.Error, match="another process is using it"):
                executable.open("serial", port=cable.port)
        assert 0.85 < device.stats.cycles / 2 / executable.manifest.cycles < 1.15


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda cable, _: setattr(cable, "to_board", flipping(40)), "data were damaged"),
        (lambda cable, _: setattr(cable, "to_host", flipping(40)), "data were damaged"),
        (lambda cable, _: setattr(cable, "to_board", lambda data: data[:40] + data[41:]), "stopped answering"),
        (lambda cable, _: setattr(cable, "to_host", lambda data: b""), "stopped answering"),
        (lambda cable, _: cable.unplug(), "is the cable unplugged"),
        (lambda cable, executable: setattr(cable, "board", powered(executable)), "the board was reset"),
    ],
    ids=["flipped argument", "flipped result", "lost byte", "silence", "unplugged", "power cycle"],
)
def test_a_fault_on_the_line_is_an_error_and_never_a_result(executable, cable, harm, complaint):
    results = []
    with pytest.raises(hlocc.DeviceError, match=complaint), executable.open("serial", port=cable.port) as device:
        harm(cable, executable)
        results += device.run(X, X)
    assert not results


def test_ctrl_c_while_the_constants_are_sent_is_not_taken_for_a_bad_line(executable, monkeypatch):
    exchange, late = SimulatedLine.exchange, []

    def interrupt(memory, address, data):
        def interrupted(line, request, count):
            monkeypatch.setattr(SimulatedLine, "exchange", lambda *args: late.append(args) or exchange(*args))
            exchange(line, request[:20], 0)
            raise KeyboardInterrupt

        monkeypatch.setattr(SimulatedLine, "exchange", interrupted)
        memory._device.write(address, bytes(64))

    monkeypatch.setattr(DeviceMemory, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        executable.open("soc")
    assert not late  # The board would take a request for the rest of the packet.


def test_a_board_that_cannot_be_closed_hides_no_other_error(executable, cable):
    with pytest.raises(ZeroDivisionError), executable.open("serial", port=cable.port):
        cable.unplug()
        raise ZeroDivisionError


def test_the_wrong_bitstream_is_refused(executable, cable, tmp_path):
    other = hlocc.compile(ADD.replace("add(", "subtract("), "ulx3s")
    held, wanted = executable.manifest.design[:8], other.manifest.design[:8]
    with pytest.raises(hlocc.DeviceError, match=f"holds design {held}, and this program is for design {wanted}"):
        other.open("serial", port=cable.port)

    executable.save(tmp_path / "build")
    top = tmp_path / "build/rtl/hlocc_top.v"
    top.write_text(top.read_text().replace("|interrupts", "1'b0"))
    with pytest.raises(hlocc.DeviceError, match="other edits to its Verilog"):
        hlocc.load(tmp_path / "build").open("serial", port=cable.port)

    cable.to_host = lambda data: b"\xff" * len(data)  # So answers a LiteX SoC that is not hlocc's.
    with pytest.raises(hlocc.DeviceError, match="no SoC of hlocc's answers"):
        executable.open("serial", port=cable.port)


def test_a_port_that_is_none_is_refused_and_not_written_to(executable, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    for port, cause in ((notes, "it is no serial port"), (tmp_path / "absent", "No such file")):
        with pytest.raises(hlocc.Error, match=cause):
            executable.open("serial", port=port)
    assert notes.read_text() == "mine"
    with pytest.raises(hlocc.Error, match="needs its port"):
        executable.open("serial")


def test_bytes_at_any_address_leave_their_neighbours_alone(executable):
    platform = SocPlatform(powered(executable), executable.manifest.hardware, hash_of(verilog_of(executable)))
    rng = np.random.default_rng(0)
    base, wanted = platform.memory.stop - 5000, bytearray(rng.bytes(5000))
    platform.write(base, bytes(wanted))
    for start, size in [(1, 1), (2, 0), (3, 2), (5, 4600), (4997, 3), *rng.integers(0, 600, (8, 2)).tolist()]:
        wanted[start : start + size] = data = rng.bytes(size)
        platform.write(base + start, data)
        assert platform.read(base + start, size) == data
    assert platform.read(base, 5000) == wanted
    platform.cancel()
    with pytest.raises(hlocc.DeviceError, match="was closed"):
        platform.read(base, 5000)
    platform.close()


def test_an_sdram_that_was_not_started_fails_its_test(executable, monkeypatch):
    identify = SocPlatform._identify
    monkeypatch.setattr(SocPlatform, "_identify", lambda *args: replace(identify(*args), startup=[]))
    with pytest.raises(hlocc.DeviceError, match="SDRAM fails its test"):
        executable.open("soc")


def test_what_the_sdram_cannot_hold_is_refused(executable):
    with pytest.raises(hlocc.Error, match="needs 48,000,000 bytes of device memory, past the limit of 33,554,432"):
        _ = hlocc.compile(ADD.replace("[24]", "[4000000]"), "ulx3s").manifest
    with pytest.raises(hlocc.Error, match="the board has 33,554,432"):
        executable.open("soc", memory_bytes=1 << 26)
    with executable.open("soc") as device, pytest.raises(hlocc.Error, match="memory is full"):
        device.put(np.zeros(1 << 25, np.uint8))


@pytest.mark.long
def test_feeds_and_a_share_for_the_host_cross_the_line():
    model = """ENTRY e {
      x = s32[24] parameter(0)
      fed = (s32[24], token[]) infeed(token[] after-all())
      item = s32[24] get-tuple-element(fed), index=0
      received = token[] get-tuple-element(fed), index=1
      sum = s32[24] add(x, item)
      square = s32[24] multiply(sum, sum)
      rest = s32[24] subtract(square, x)
      sent = token[] outfeed(rest, received), outfeed_shape=s32[24]
      ROOT y = s32[24] add(rest, sum)
    }"""
    executable, items = hlocc.compile(model, "ulx3s", host_ops="multiply"), []
    assert executable.manifest.image.hosts
    with executable.open("soc") as device:
        (y,) = device.run(X, infeed=[1 - 2 * X], outfeed=items.append)
    rest = (1 - X) ** 2 - X
    assert np.ravel(items).tolist() == rest.tolist() and y.tolist() == (rest + 1 - X).tolist()
