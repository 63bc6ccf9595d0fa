"""Large constants that HLO text keeps as bytes in a file beside it. This syntax is hlocc's own, and XLA refuses it:

    w = s4[512,576] constant(@"constants.bin" offset=1024 packed order=16x9216,9216x1 digest=5f0c…)

The digest is of the values, so bytes that were changed or misread can never stand in for them.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hlocc.ir.core.program import Layout, in_order
from hlocc.ir.hlo import packing
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.ir.hlo.shapes import ArrayShape, Shape
from hlocc.ir.hlo.types import PRED, Array, type_of
from hlocc.support import limits
from hlocc.support.cache import digest
from hlocc.support.errors import Error

from .scanner import Scanner, token

Fetch = Callable[[str, int, int], bytes | memoryview]
"""Gives at most so many bytes of a named file, from an offset on."""

_LARGE_CONSTANT, _LARGE_MODULE = 1 << 8, 1 << 20
"""In elements. A module with fewer in all its large constants stays plain HLO."""
_NAME = r'@("(?:[^"\\\x00-\x1f]|\\["\\]|\\u[0-9a-f]{4}){1,255}")'
_AXIS = r"\d{1,18}x\d{1,18}"
_PLACE = token(rf"{_NAME} offset=(\d{{1,18}})( packed)?(?: order=({_AXIS}(?:,{_AXIS}){{0,31}}))? digest=(\w+)")


@dataclass(frozen=True)
class Place:
    """Where a constant's values lie. `layout` and `packed` are as in a program's `Slot`."""

    file: str
    offset: int
    digest: str
    layout: Layout = ()
    packed: bool = False

    def __str__(self) -> str:
        order = f" order={','.join(f'{count}x{stride}' for count, stride in self.layout)}" * bool(self.layout)
        return f"@{json.dumps(self.file)} offset={self.offset}{' packed' * self.packed}{order} digest={self.digest}"


def digest_of(array: Array) -> str:
    """It is the same for every shape that has these elements in this order."""
    return digest(type_of(array.dtype).name, _plain_bytes(array))


def _plain_bytes(array: Array) -> memoryview:
    is_packable = packing.is_packable(ArrayShape(type_of(array.dtype), array.shape))
    return (packing.packed(array) if is_packable else np.ascontiguousarray(array).reshape(-1).view(np.uint8)).data


def restored(data: bytes | memoryview, shape: ArrayShape, layout: Layout, *, packed: bool) -> Array:
    """The array that was stored so. It may share the memory of `data`."""
    plain = stored = np.frombuffer(data, f"V{shape.type.bytes}")
    if layout:
        view = in_order(plain := np.zeros_like(stored), layout)
        view[...] = stored.reshape(view.shape)
    return packing.unpacked(plain.view(np.uint8), shape) if packed else plain.view(shape.type.dtype).reshape(shape.dims)


def parse_stored(scanner: Scanner, shape: Shape, fetch: Fetch) -> Array | None:
    """The values of a constant whose text names their place, or None if it does not."""
    if not (found := scanner.match(_PLACE)):
        return None
    file, packed = json.loads(found[1]), bool(found[3])
    axes = (axis.partition("x") for axis in (found[4] or "").split(",") if axis)
    layout = tuple((int(count), int(stride)) for count, _, stride in axes)
    if not isinstance(shape, ArrayShape) or min(shape.dims, default=1) < 1 or shape.type is PRED:
        raise Error(f"is {shape}, which a file of data cannot hold")
    limits.TENSOR_BYTES.check(shape.bytes, f"is {shape}, which")
    size = packing.packed_bytes(shape) if packed else shape.bytes
    units = math.prod(count for count, _ in layout) * shape.type.bytes
    reach = sum((count - 1) * stride for count, stride in layout) + shape.type.bytes
    if packed != packing.is_packable(shape) or (layout and not units == reach == size):
        raise Error(f"is {shape}, which cannot be stored in that way")
    if len(data := fetch(file, int(found[2]), size)) != size:
        raise Error(f"has its data in {file!r}, which is cut short")
    if digest_of(array := restored(data, shape, layout, packed=packed)) != found[5]:
        raise Error(f"has its data in {file!r}, which was changed; a build's constants change through `with_constants`")
    return array


def named_files(text: bytes) -> list[str]:
    """The files of data that this text names."""
    parts = (part[:2048].decode(errors="replace") for part in text.split(b' constant(@"')[1:])
    return sorted({json.loads(found[1]) for part in parts if (found := _PLACE.match(f'@"{part}'))})


def large_constants(module: Module) -> dict[Instruction, Array]:
    """The constants that are to be written as bytes."""
    constants = (i for c in module.computations for i in c.instructions if i.attrs.literal and i.opcode == "constant")
    values = ((i, i.attrs.literal and i.attrs.literal.value) for i in constants)
    large = {i: x for i, x in values if isinstance(x, np.ndarray) and x.size >= _LARGE_CONSTANT and x.dtype != bool}
    return large if sum(x.size for x in large.values()) >= _LARGE_MODULE else {}


class DataFile:
    """A file of data under construction. It takes the constants whose values lie at none of the `known` places."""

    def __init__(self, name: str, known: Mapping[str, Place] | None = None) -> None:
        self.name, self._known = name, dict(known or {})
        self._parts: list[memoryview] = []
        self._size = 0

    def places(self, module: Module) -> dict[Instruction, Place]:
        return {i: self._place(array) for i, array in large_constants(module).items()}

    def _place(self, array: Array) -> Place:
        if (key := digest_of(array)) not in self._known:
            self._parts.append(_plain_bytes(array))
            self._known[key] = Place(self.name, self._size, key, packed=len(self._parts[-1]) < array.nbytes)
            self._size += len(self._parts[-1])
        return self._known[key]

    def __bytes__(self) -> bytes:
        return b"".join(self._parts)
