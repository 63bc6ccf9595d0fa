"""Runs a gather or scatter on a table that is too large for the chip once for each piece of it that fits.

In external memory the sequencer would ask for each slice, and every update would wait for its read and for the write
before it. A piece takes all the indices as an indexed stream, and ignores those that belong to the others. The updates
of any one element stay in their order.
"""

from hlocc.ir.hlo.building.functions import repeat
from hlocc.ir.hlo.building.values import Value, replaced, where
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.targets.target import Target

from .tables import is_streamed, most_table_bytes, rewrite_indexed, slices_of

_WAIT_CYCLES = 150
"""Roughly what an update of external memory costs."""
_READ_CYCLES = 12
"""What an index of a gather may cost in pieces, to be clearly faster than with the sequencer."""
_COPIES = 4
"""How often a piece of a scatter's table crosses the bus. That of a gather crosses half as often."""


def split_tables(module: Module, target: Target) -> Module:
    if target.architecture != "core":  # A pipeline has no loops.
        return module
    table_bytes = most_table_bytes(target)
    return rewrite_indexed(
        module, target, ["gather", "scatter"], lambda op: _in_pieces(op, table_bytes, target.bus.width)
    )


def _in_pieces(op: Value, table_bytes: int, bus_bytes: int) -> Instruction | None:
    table, whole = op.operands[0], op.operands[0].instruction.array.bytes
    if len(op.operands) > 3 or len(op.attrs.indexing.index_map) > 1 or whole <= table_bytes:
        return None
    (axis,) = op.attrs.indexing.index_map
    length = table.dims[axis]
    if not (most := table_bytes * length // whole) or slices_of(op.instruction).dims[1 + axis] > 1:
        return None
    pieces = -(-length // most)
    rows = -(-length // pieces)
    empty = op.constant(0, op.type).broadcast(replaced(table.dims, axis, rows))
    on_piece = op.rebuilt([empty, *op.operands[1:]], op.shape if op.opcode == "gather" else empty.shape)
    if not is_streamed(on_piece.instruction, table_bytes) or not _is_faster(op, pieces, bus_bytes):
        return None
    return (_gathered if op.opcode == "gather" else _scattered)(op, axis, pieces, rows).instruction


def _is_faster(op: Value, pieces: int, bus_bytes: int) -> bool:
    table, indices, slices = (
        op.operands[0].instruction.array,
        op.operands[1].instruction.array,
        slices_of(op.instruction),
    )
    if op.opcode == "scatter":
        one_pass = max(indices.size, slices.bytes // bus_bytes)
        return pieces * one_pass + _COPIES * table.bytes // bus_bytes <= _WAIT_CYCLES * indices.size
    # In every pass the indices and the slices that are found so far cross the bus about three times.
    one_pass = indices.size + 3 * (indices.bytes + slices.bytes) // bus_bytes
    return pieces * one_pass + _COPIES // 2 * table.bytes // bus_bytes <= _READ_CYCLES * indices.size


def _gathered(op: Value, axis: int, pieces: int, rows: int) -> Value:
    def look_up(piece: Value, found: Value, table: Value, indices: Value) -> list[Value]:
        # A piece clamps the indices beyond its end, and a later one puts them right.
        start = (piece * rows).min(table.dims[axis] - rows)
        own = indices.max(0) - start
        slices = op.rebuilt([table.window(axis, start, rows), own], op.shape)
        return [where((own >= 0).reshape(op.dims[:1]).broadcast(op.dims, [0]), slices, found)]

    return repeat("pieces", pieces, [op.like(0), *op.operands], look_up)[0]


def _scattered(op: Value, axis: int, pieces: int, rows: int) -> Value:
    def update(piece: Value, table: Value, indices: Value, updates: Value) -> list[Value]:
        # The last piece steps back to end with the table, and leaves out what the one before has done.
        first = piece * rows
        start = first.min(table.dims[axis] - rows)
        own, old = where(indices >= first, indices - start, -1), table.window(axis, start, rows)
        return [table.updated(axis, start, op.rebuilt([old, own, updates], old.shape))]

    return repeat("pieces", pieces, op.operands, update)[0]
