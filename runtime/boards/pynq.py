"""A Zynq board under PYNQ: the one that hlocc runs on, or one at the other end of ssh."""

import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from hlocc.support.errors import DeviceError, Error, Location, ToolError

from . import run_pynq
from .platform import Platform

RUNNER = Path(run_pynq.__file__)

_SSH = ("ssh", "-T", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=3", "--")
_IGNORING_CTRL_C = ("sh", "-c", 'trap "" INT; exec "$@"', "sh")
"""ssh stays on the terminal to ask for a password. But Ctrl-C is to end a launch, and not the connection."""
_BOOT = "import sys; i = sys.stdin.buffer; s = {'__name__': 'runner'}; exec(i.read(int(i.readline())), s); s['serve']()"
_AS_ROOT = shlex.join(["sudo", "-n", "bash", "-lc", shlex.join(["exec", "python3", "-c", _BOOT])])
"""PYNQ needs root, and a login shell sets up its Python and XRT."""
_CLOSE_SECONDS = 10


def _files(bitstream: Path) -> list[Path]:
    for path in (paths := [bitstream, bitstream.with_suffix(".hwh")]):
        if not path.is_file():
            raise Error("there is no such file; the build's vivado/zynq.tcl makes it", Location(str(path)))
    return paths


class Pynq(run_pynq.Board, Platform):
    """The board that this process runs on."""

    def __init__(self, bitstream: Path, memory_bytes: int, cores: int) -> None:
        try:
            super().__init__(_files(bitstream)[0], memory_bytes, cores)
        except run_pynq.BoardError as error:
            raise ToolError(f"{error}; from a workstation, add --ssh USER@HOST") from error
        self.memory = range(self.address, self.address + memory_bytes)


class PynqOverSsh(Platform):
    """A board that is sent the runner and the bitstream, and then each call, through ssh's standard streams."""

    def __init__(self, destination: str, bitstream: Path, memory_bytes: int, cores: int) -> None:
        contents, runner = [path.read_bytes() for path in _files(bitstream)], RUNNER.read_bytes()
        self._destination, self._failure = destination, ""
        if not shutil.which(_SSH[0]):
            raise ToolError("--ssh needs ssh on PATH; Debian's package is openssh-client")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        try:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
            self._ssh = subprocess.Popen([*_IGNORING_CTRL_C, *_SSH, destination, _AS_ROOT], **pipes)
        except OSError as error:
            raise ToolError(f"cannot run ssh: {error.strerror}") from None
        assert self._ssh.stdin and self._ssh.stdout
        self._requests, self._replies = self._ssh.stdin, self._ssh.stdout
        try:
            self._requests.write(b"%d\n%b" % (len(runner), runner))
            self._requests.flush()
            if run_pynq.GREETING not in self._replies:  # A login script may have printed something first.
                raise EOFError
            for data in contents:
                run_pynq.send(self._requests, [memory_bytes, cores], data)
            (address,), _ = run_pynq.receive(self._replies)
        except (OSError, EOFError, ValueError):
            said = self._hang_up()
            hint = "; log in as root, or as a user whose sudo needs no password" * said.startswith("sudo")
            raise ToolError(f"cannot open the board at {destination}: {said}{hint}") from None
        except BaseException:
            self._ssh.terminate()  # It may still be connecting.
            self.close()
            raise
        self.memory = range(address, address + memory_bytes)

    def read(self, address: int, size: int) -> bytes:
        return self._call("read", address, size)[1]

    def write(self, address: int, data: bytes) -> None:
        self._call("write", address, data=data)

    def read_register(self, offset: int) -> int:
        return int(self._call("read_register", offset)[0][0])

    def write_register(self, offset: int, value: int) -> None:
        self._call("write_register", offset, value)

    def close(self) -> None:
        if not self._log.closed:
            self._hang_up()

    def _call(self, name: str, *numbers: int, data: bytes = b"") -> tuple[list[Any], bytes]:
        if not self._failure:
            self._failure = "a call was interrupted"  # After that, replies would no longer match their requests.
            try:
                run_pynq.send(self._requests, [name, *map(int, numbers)], data)
                reply = run_pynq.receive(self._replies)
            except (OSError, EOFError, ValueError):
                self._failure = self._hang_up()
            else:
                self._failure = ""
                return reply
        raise DeviceError(f"the connection to {self._destination} was lost: {self._failure}")

    def _hang_up(self) -> str:
        """Ends ssh, whereupon the runner stops the cores. Gives the last that either of them said."""
        for stream in (self._requests, self._replies):
            with suppress(OSError):
                stream.close()
        try:
            self._ssh.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            self._ssh.kill()
            self._ssh.wait()
        with self._log as log:
            log.seek(0)
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"ssh ended with status {self._ssh.returncode}"
