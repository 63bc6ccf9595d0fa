"""Gives a histogram several copies of its bins, which take the updates in turn and are combined at the end.

An update must wait until the last one of its element is written. Neighbouring pixels and sorted segment numbers
repeat their index all the time, but with copies of the table no update finds its element busy.
"""

from hlocc.ir.core.units import PENDING_WRITES
from hlocc.ir.hlo.building.values import Value, replaced, where
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.passes.hlo.desugar.core import accumulates
from hlocc.passes.hlo.desugar.mapping import elementwise
from hlocc.passes.hlo.support.device import reducer_identity
from hlocc.targets.target import Target

from .tables import is_streamed, most_table_bytes, rewrite_indexed

_MOST_BYTES = 16_384
"""Of all the copies."""
_FEWEST_UPDATES = 256


def replicate_tables(module: Module, target: Target) -> Module:
    return rewrite_indexed(module, target, ["scatter"], lambda op: _replicated(op, most_table_bytes(target)))


def _replicated(op: Value, table_bytes: int) -> Instruction | None:
    combiner = op.attrs.called[0]
    if not (is_streamed(op.instruction, table_bytes) and accumulates(op.instruction)):
        return None
    (table, indices, updates), (axis,), identity = op.operands, op.attrs.indexing.index_map, reducer_identity(combiner)
    # A long sum is taken in a type that is twice as wide.
    room = min(_MOST_BYTES, table_bytes // 2) // table.instruction.array.bytes
    copies = 1 << max(min(PENDING_WRITES, room, 2 * updates.size // table.size), 1).bit_length() - 1
    if identity is None or copies == 1 or indices.size < _FEWEST_UPDATES:
        return None
    bins, neutral = table.dims[axis], op.constant(identity, op.type)
    spread = indices + (op.iota(indices.dims, 0) & copies - 1) * bins
    empty = neutral.broadcast(replaced(table.dims, axis, copies * bins))
    partial = op.rebuilt([empty, where((indices >= 0) & (indices < bins), spread, -1), updates], empty.shape)
    partial = partial.reshape([*table.dims[:axis], copies, *table.dims[axis:]])
    totals = op.make("reduce", partial, neutral, dimensions=(axis,), called=(combiner,))
    return elementwise(combiner, [table, totals])[0].instruction
