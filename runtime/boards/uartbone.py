"""The host's end of LiteX's serial bridge, UARTBone, with a checksum over all that crosses the line.

The bridge itself would pass on a damaged byte. So the SoC keeps a CRC-32 of every byte that the bridge takes or
sends, and each exchange ends by reading it. That also shows lost bytes, and a board that was reset.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from hlocc.support.errors import DeviceError

CHECKSUM = 0x2000_0000
"""The address of the line's CRC-32 on the SoC's bus."""

_WRITE, _READ = 1, 2
_PACKET_BYTES = 512
"""The bridge drops a packet that takes over 100 ms. One of this size takes 45 ms at 115,200 baud."""
_EXCHANGE_BYTES = 8 * _PACKET_BYTES
"""The most data between two readings of the checksum."""


class Line(Protocol):
    """A serial line, real or simulated. `name` says which, in messages."""

    name: str

    def exchange(self, request: bytes, count: int) -> bytes:
        """Sends a request, and gives `count` bytes of answer, or fewer if the board falls silent."""

    def wait(self, cycles: int) -> None:
        """Lets about this many of the board's cycles pass."""

    def close(self) -> None: ...


class Bridge:
    """Reads and writes bytes on the SoC's bus. After one failure, every call fails in the same way.

    Another thread may set `cancelled`, which ends any transfer that takes more than one exchange.
    """

    def __init__(self, line: Line) -> None:
        self.cancelled = False
        self._line = line
        self._failure = ""
        answer = line.exchange(_header(_READ, CHECKSUM, 4), 4)
        self._checksum = zlib.crc32(answer, int.from_bytes(answer))
        if len(answer) < 4 or self._try_exchange([], [])[1]:
            raise DeviceError(
                f"no SoC of hlocc's answers on {line.name}; check the port, and load the bitstream with "
                "`hlocc bitstream --load`"
            )

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        data = bytearray()
        for packets in self._exchanges(address & -4, (address + size + 3) & -4):
            data += self._exchange([_header(_READ, p.start, len(p)) for p in packets], [len(p) for p in packets])
        return _swapped(bytes(data))[address % 4 :][:size]

    def write(self, address: int, data: bytes) -> None:
        """The bridge has no byte strobes, so the rest of a word at either end is read first."""
        if not data:
            return
        start, end = address & -4, address + len(data)
        words = _swapped(self.read(start, address - start) + data + self.read(end, -end % 4))
        for packets in self._exchanges(start, start + len(words)):
            requests = [_header(_WRITE, p.start, len(p)) + words[p.start - start : p.stop - start] for p in packets]
            self._exchange(requests, [0] * len(requests))

    def _exchanges(self, start: int, stop: int) -> Iterator[list[range]]:
        """The addresses of a transfer's packets, in groups that share an exchange."""
        for first in range(start, stop, _EXCHANGE_BYTES):
            if first > start and self.cancelled:
                raise DeviceError("the device was closed")
            last = min(first + _EXCHANGE_BYTES, stop)
            yield [range(at, min(at + _PACKET_BYTES, last)) for at in range(first, last, _PACKET_BYTES)]

    def _exchange(self, requests: Sequence[bytes], counts: Sequence[int]) -> bytes:
        if not self._failure:
            self._failure = f"a transfer on {self._line.name} was interrupted"  # The board may have half a packet.
            try:
                answer, self._failure = self._try_exchange(requests, counts)
            except DeviceError as error:
                self._failure = error.message
        if self._failure:
            raise DeviceError(self._failure)
        return answer

    def _try_exchange(self, requests: Sequence[bytes], counts: Sequence[int]) -> tuple[bytes, str]:
        """The answers to packets that each ask for so many bytes, and what went wrong, if anything did."""
        check, size = _header(_READ, CHECKSUM, 4), sum(counts)
        answer = self._line.exchange(b"".join([*requests, check]), size + 4)
        if len(answer) < size + 4:
            return b"", f"the board on {self._line.name} stopped answering; check its cable and its power"
        checksum, at = self._checksum, 0
        for request, count in zip([*requests, check], [*counts, 0], strict=True):
            checksum, at = zlib.crc32(request + answer[at : at + count], checksum), at + count
        if checksum != int.from_bytes(answer[size:]):
            return b"", f"data were damaged on {self._line.name}, or the board was reset; if it recurs, lower `baud`"
        self._checksum = zlib.crc32(answer[size:], checksum)
        return answer[:size], ""


def _header(command: int, address: int, size: int) -> bytes:
    return struct.pack(">BBI", command, size // 4, address // 4)


def _swapped(data: bytes) -> bytes:
    """The bridge sends each word with its high byte first."""
    return np.frombuffer(data, np.uint32).byteswap().tobytes()
