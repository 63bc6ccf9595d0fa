#!/usr/bin/env python3
"""Runs an hlocc build on a Zynq board under PYNQ. It needs only what PYNQ's images have, and the rights of root.

    sudo -i python3 BUILD/driver/run_pynq.py IN.npz OUT.npz

IN.npz holds the arguments as arg0, arg1, ..., and OUT.npz gets the results as out0, out1, ... From Python:

    with run_pynq.Model("BUILD") as model:
        (y,) = model.run(x)

`hlocc --on pynq --ssh` sends this file to a board, and calls `serve`.
"""

# This file imports nothing of hlocc's, and keeps to Python 3.10 and NumPy 1.21.
import argparse
import itertools
import json
import math
import os
import re
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

CELL = "accelerator"
"""The design's name in the block design."""
FORMAT = 2
"""The format of the builds that this file can read."""
GREETING = b"hlocc's runner is ready\n"

# The register map, as in hlocc_registers.h.
CONTROL, PROGRAM_LOW, PROGRAM_HIGH, TABLE_LOW, TABLE_HIGH, DESIGN = 0x00, 0x10, 0x14, 0x1C, 0x20, 0x24
FAULT, CHECK, STOP, CYCLES_LOW, CYCLES_HIGH = 0x2C, 0x30, 0x34, 0x38, 0x3C
START, DONE, IDLE = 1, 2, 4
CHECK_FAILED = 4
WINDOW_BYTES, ALIGNMENT = 256, 64

_FAULTS = {1: "the memory refused a read", 2: "the memory refused a write", 3: "the program is not for this design"}
_ACHIEVED_MHZ = ("PCW_ACT_FPGA{}_PERIPHERAL_FREQMHZ", "PSU__CRL_APB__PL{}_REF_CTRL__ACT_FREQMHZ")
_DTYPES = {f"{kind}{8 * size}": f"{code}{size}" for kind, code in ("si", "uu") for size in (1, 2, 4, 8)}
_DTYPES |= {"pred": "?", "f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16", "bf16": "V2"}
_STOP_SECONDS = 1.0


class BoardError(Exception):
    """A failure whose message is for the user."""


class Board:
    """A loaded bitstream: its control registers, and one contiguous allocation that starts at `address`.

    PYNQ syncs a whole allocation, whichever slice of it is named. The host and the cores learn of each other's data
    only through registers, so this syncs once between a use of the memory and a use of those, and not for each array.
    """

    def __init__(self, bitstream: Path, memory_bytes: int, cores: int) -> None:
        try:
            import pynq
        except ImportError:
            raise BoardError("this needs the package pynq, and a Zynq board to run on") from None
        if (platform := bitstream.with_suffix(".xsa")).exists():
            raise BoardError(f"PYNQ cannot load a bitstream beside an .xsa of the same name; rename {platform}")
        try:
            self._overlay = pynq.Overlay(str(bitstream.absolute()), download=False)
            # Some versions of PYNQ put the name of the interface after that of the cell.
            found = [ip for name, ip in self._overlay.ip_dict.items() if name.partition("/")[0] == CELL]
            if not found:
                raise ValueError(f"its block design has no cell named {CELL}")
            _set_clocks(self._overlay, pynq.Clocks)
            self._overlay.download()
            self._registers = pynq.MMIO(found[0]["phys_addr"], found[0]["addr_range"])
            self._buffer = pynq.allocate((memory_bytes,), np.uint8)
        except Exception as error:  # PYNQ's errors have no common base.
            raise BoardError(f"PYNQ cannot load {bitstream.name} with {memory_bytes:,} bytes: {error}") from error
        self.address = int(self._buffer.device_address)
        self._dirty = self._stale = False
        self._windows = range(0, cores * WINDOW_BYTES, WINDOW_BYTES)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._fresh_memory(address, size).tobytes())

    def write(self, address: int, data: bytes) -> None:
        self._fresh_memory(address, len(data))[:] = np.frombuffer(data, np.uint8)
        self._dirty = True

    def read_register(self, offset: int) -> int:
        self._hand_over()
        return int(self._registers.read(offset))

    def write_register(self, offset: int, value: int) -> None:
        self._hand_over()
        self._registers.write(offset, int(value))  # PYNQ refuses any subclass of int.

    def _fresh_memory(self, address: int, size: int) -> Any:
        if self._stale:
            self._buffer.invalidate()
        self._stale = False
        return self._buffer[address - self.address :][:size]

    def _hand_over(self) -> None:
        if self._dirty:
            self._buffer.flush()
        self._dirty, self._stale = False, True

    def stop(self) -> None:
        """Ends every core's run."""
        deadline = time.monotonic() + _STOP_SECONDS
        for window in self._windows:
            self.write_register(window + STOP, 1)
            while not self.read_register(window + CONTROL) & IDLE and time.monotonic() < deadline:
                pass

    def close(self) -> None:
        self.stop()  # No core may go on writing to memory that Linux gets back.
        self._buffer.freebuffer()


def _set_clocks(overlay: Any, clocks: Any) -> None:
    """Gives each clock the highest frequency that is not above the one at which Vivado met the timing.

    PYNQ 3 would copy the divisors, which are for another PLL unless the board's presets were applied. PYNQ 4 would
    take the nearest frequency, even a higher one, and finds none for a Zynq-7000.
    """
    parameters = {key: value for ip in overlay.ip_dict.values() for key, value in ip.get("parameters", {}).items()}
    for number in (number for number in overlay.clock_dict if overlay.clock_dict[number]["enable"]):
        (most,) = (float(parameters[name]) for form in _ACHIEVED_MHZ if (name := form.format(number)) in parameters)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PYNQ warns of each frequency that it must round.
            for step in itertools.count():
                clocks.set_pl_clk(number, clk_mhz=most * 0.99**step)
                if getattr(clocks, f"fclk{number}_mhz") <= most * 1.0001:  # `get_pl_clk` gives None.
                    break
    overlay.clock_dict = {}


class _Slot:
    """An argument or a result in memory. Types that NumPy lacks are plain bytes, as `np.savez` stores them.

    If it is `packed`, its elements share the memory's bytes, with the first in the lowest bits.
    """

    def __init__(self, name: str, shape: str, address: int, packed: bool = False) -> None:
        element, _, rest = shape.partition("[")
        dims = re.findall(r"(<=)?(\d+)", rest.partition("]")[0])
        self.name, self.shape, self.address = name, shape, address
        self.dtype = np.dtype(_DTYPES.get(element, "V1"))
        self.bounds, self.dynamic = [int(bound) for _, bound in dims], [bool(mark) for mark, _ in dims]
        self.narrow_bits = int(narrow[1]) if (narrow := re.match(r"[suf]([1246])(?!\d)", element)) else 0
        self.packed, self.size = packed, math.prod(self.bounds)
        self.bytes = -(-self.size * self.narrow_bits // 8) if packed else self.size * self.dtype.itemsize
        self.sizes_address = address + self.bytes + -self.bytes % 4

    def write(self, board: Board, value: Any) -> None:
        array = self._converted(np.asarray(value))
        if not self._holds(array.shape):
            raise BoardError(f"{self.name} has the dimensions {list(array.shape)}, but the model's is {self.shape}")
        padded = np.zeros(self.bounds, self.dtype)
        padded[tuple(map(slice, array.shape))] = array
        board.write(self.address, self._encoded(padded.tobytes()))
        if any(self.dynamic):
            board.write(self.sizes_address, np.array(array.shape, "<i4").tobytes())

    def read(self, board: Board) -> Any:
        array = np.frombuffer(self._decoded(board.read(self.address, self.bytes)), self.dtype).reshape(self.bounds)
        if any(self.dynamic):
            found = np.frombuffer(board.read(self.sizes_address, 4 * array.ndim), "<i4").tolist()
            sizes = [found[axis] if self.dynamic[axis] else bound for axis, bound in enumerate(self.bounds)]
            if not self._holds(sizes):
                raise BoardError(f"the device gave the sizes {sizes} to {self.name}, which is {self.shape}")
            array = array[tuple(map(slice, sizes))]
        return array.copy()

    def _encoded(self, data: bytes) -> bytes:
        if not self.narrow_bits:
            return data
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, count=self.narrow_bits, bitorder="little")
        return np.packbits(bits, axis=None if self.packed else 1, bitorder="little").tobytes()

    def _decoded(self, data: bytes) -> bytes:
        if not self.packed:
            return data
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=self.size * self.narrow_bits, bitorder="little")
        return np.packbits(bits.reshape(self.size, -1), axis=1, bitorder="little").tobytes()

    def _holds(self, sizes: Any) -> bool:
        axes = zip(sizes, self.bounds, self.dynamic, strict=False)
        return len(sizes) == len(self.bounds) and all(n == most or (free and 0 <= n < most) for n, most, free in axes)

    def _converted(self, array: Any) -> Any:
        """Floats are rounded. Any other change of a value is refused."""
        if array.dtype == self.dtype:
            return array
        if array.dtype.kind in "biuf" and self.dtype.kind != "V":
            with np.errstate(all="ignore"):
                converted = array.astype(self.dtype)
            if array.dtype.kind == self.dtype.kind == "f":
                if (np.isfinite(converted) == np.isfinite(array)).all():
                    return converted
            elif converted.tolist() == array.tolist():
                return converted
        raise BoardError(f"{self.name} holds {array.dtype} that does not fit {self.shape}; convert it yourself")


class Model:
    """A build on the board's first core. `cycles` are those of the last run."""

    def __init__(self, build: str | Path, bitstream: str | Path | None = None) -> None:
        build = Path(build)
        manifest = json.loads((build / "manifest.json").read_text())
        if manifest.get("hlocc_format") != FORMAT:
            raise BoardError(f"{build} is from another version of hlocc; run it with its own driver/run_pynq.py")
        self._image = image = manifest["image"]
        hardware, program = manifest["hardware"], (build / image["program"]).read_bytes()
        if not program or any(image[key] for key in ("before", "hosts", "after", "feeds")):
            raise BoardError("this program has feeds or a share for the host; run it with hlocc --on pynq --ssh")
        bitstream = Path(bitstream or build / "vivado" / f"hlocc_{manifest['design']}.bit")
        if not bitstream.is_file():
            raise BoardError(f"there is no {bitstream}; the build's vivado/zynq.tcl makes it")
        sizes = [len(program), hardware["table_bytes"], *(max(entry["bytes"], 1) for entry in image["entries"])]
        *offsets, end = itertools.accumulate((size + -size % ALIGNMENT for size in sizes), initial=0)
        self._board = board = Board(bitstream, end, hardware["cores"])
        start, table, *entries = (board.address + offset for offset in offsets)
        if board.read_register(DESIGN) != hardware["design_id"]:
            raise BoardError(f"{bitstream} is not the bitstream of this build's design, {manifest['design']}")
        if board.address + end > 1 << hardware["bus"]["address_bits"]:
            raise BoardError("the design cannot address PYNQ's memory; compile with a larger address_bits")
        board.write(start, program)
        board.write(table, b"".join(address.to_bytes(hardware["entry_bytes"], "little") for address in entries))
        with (build / image["constants"]).open("rb") as constants:  # Its entries cut it into consecutive parts.
            for entry, address in zip(image["entries"], entries, strict=True):
                if entry["role"] == "constants":
                    board.write(address, constants.read(entry["bytes"]))
        for low, high, address in ((PROGRAM_LOW, PROGRAM_HIGH, start), (TABLE_LOW, TABLE_HIGH, table)):
            board.write_register(low, address % 2**32)
            board.write_register(high, address >> 32)
        self.arguments, self.results = (
            [
                _Slot(f"{stem}{n}", slot["shape"], entries[slot["entry"]] + slot["offset"], slot["packed"])
                for n, slot in enumerate(image[key])
            ]
            for stem, key in (("arg", "arguments"), ("out", "results"))
        )
        self.cycles = 0

    def run(self, *arguments: Any, max_cycles: int | None = None) -> list[Any]:
        board, limit = self._board, max_cycles or self._image["cycle_limit"]
        if len(arguments) != len(self.arguments):
            raise BoardError(f"the model takes {len(self.arguments)} arguments, not {len(arguments)}")
        for slot, value in zip(self.arguments, arguments, strict=True):
            slot.write(board, value)
        board.write_register(CONTROL, START)
        try:
            while not (control := board.read_register(CONTROL)) & DONE:
                if not control & START:
                    raise BoardError("the core was reset during the run")
                if self._count() > limit:
                    raise BoardError(f"the run went past {limit:,} cycles")
        finally:
            board.stop()
        self.cycles = self._count()
        if fault := board.read_register(FAULT):
            checks = dict(enumerate(self._image["checks"])) if fault == CHECK_FAILED else {}
            raise BoardError(checks.get(board.read_register(CHECK)) or _FAULTS.get(fault, "the run was stopped"))
        return [slot.read(board) for slot in self.results]

    def _count(self) -> int:
        return self._board.read_register(CYCLES_HIGH) << 32 | self._board.read_register(CYCLES_LOW)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *details: object) -> None:
        self._board.close()


def send(stream: IO[bytes], words: list[Any], data: bytes = b"") -> None:
    """A message is a line of JSON, whose first number is the size of the data that follow it."""
    stream.write(json.dumps([len(data), *words]).encode() + b"\n" + data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[list[Any], bytes]:
    if (line := stream.readline()).endswith(b"\n"):
        size, *words = json.loads(line)
        if len(data := stream.read(size)) == size:
            return words, data
    raise EOFError


def serve() -> None:
    """Takes a bitstream and then calls of a `Board` on the standard streams, until they close."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What PYNQ prints must not pass for a reply.
    replies.write(b"\n" + GREETING)
    replies.flush()
    with tempfile.TemporaryDirectory() as folder:
        bitstream = Path(folder, "hlocc.bit")
        for suffix in (".bit", ".hwh"):
            sizes, data = receive(requests)
            bitstream.with_suffix(suffix).write_bytes(data)
        try:
            board = Board(bitstream, *sizes)
        except BoardError as error:
            sys.exit(str(error))
    try:
        send(replies, [board.address])
        while True:
            (name, *numbers), data = receive(requests)
            result = getattr(board, name)(*numbers, *[data] * (name == "write"))
            send(replies, *(([None], result) if name == "read" else ([result], b"")))
    except (EOFError, BrokenPipeError):
        pass
    finally:
        board.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, metavar="IN.npz")
    parser.add_argument("output", type=Path, metavar="OUT.npz", help="a file that does not exist yet")
    parser.add_argument("--bitstream", type=Path, help="by default, the one that vivado/zynq.tcl makes")
    parser.add_argument("--max-cycles", type=int, help="by default, far more than the estimate")
    options = parser.parse_args()
    try:
        if options.output.exists():
            raise BoardError(f"{options.output} exists; remove it, or name another file")
        if not zipfile.is_zipfile(options.inputs):
            raise BoardError(f"{options.inputs} is missing, or is no .npz")
        given = {key.replace("arr_", "arg"): array for key, array in np.load(options.inputs).items()}
        with Model(Path(__file__).resolve().parents[1], options.bitstream) as model:
            if missing := [slot.name for slot in model.arguments if slot.name not in given]:
                raise BoardError(f"{options.inputs} lacks {', '.join(missing)}")
            results = model.run(*(given[slot.name] for slot in model.arguments), max_cycles=options.max_cycles)
        with options.output.open("xb") as file:
            np.savez(file, **{slot.name: result for slot, result in zip(model.results, results, strict=True)})
    except (BoardError, OSError, ValueError, zipfile.BadZipFile) as error:
        sys.exit(f"{parser.prog}: {error}")
    print(f"{model.cycles:,} cycles")


if __name__ == "__main__":
    main()
