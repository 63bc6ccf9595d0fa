"""Decides which gathers and scatters run as indexed streams, and which gathers are read in place by a dot."""

import math
from collections.abc import Callable, Collection, Sequence

from hlocc.ir.core.design import MAX_TABLE_BYTES
from hlocc.ir.hlo.building.axes import reshaped_axes
from hlocc.ir.hlo.building.values import Value
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.passes.hlo.desugar.core import allowed, is_core
from hlocc.passes.hlo.support.device import map_device_computations
from hlocc.passes.hlo.support.scope import transform
from hlocc.targets.target import Target

_FEWEST_INDICES = 32
"""Fewer take the sequencer only some hundreds of cycles, which does not pay for the hardware."""
_TABLE_BYTES_AN_INDEX = 128
"""A larger table takes longer to load than its indices take the sequencer."""
_SHORT_SLICE_BYTES = 256
"""The DMA is as fast as a kernel on longer slices, unless they are read again and again."""
_LARGE_SLICE = 512
"""Elements. So many keep the engine busy while the sequencer starts on the next index."""


def most_table_bytes(target: Target) -> int:
    """The largest table that one bank of the scratchpad can be made to hold."""
    memory = target.scratchpad_bytes or target.memory_bits // 16 // target.cores
    return min(1 << max(memory // 4, 1).bit_length() - 1, MAX_TABLE_BYTES)


def rewrite_indexed(
    module: Module, target: Target, opcodes: Collection[str], rule: Callable[[Value], Instruction | None]
) -> Module:
    """Applies a rule to the gathers or scatters that the device runs, unless the target may forbid what it adds."""

    def rewritten(i: Instruction) -> Instruction | None:
        return rule(Value.of(i)) if i.opcode in opcodes and is_core(i) and not allowed(i, target) else None

    instructions = (i for computation in module.computations for i in computation.instructions)
    if target.host_ops or target.device_ops is not None or not any(map(rewritten, instructions)):
        return module
    return map_device_computations(module, lambda computation: transform(computation, lambda i, _: rewritten(i)))


def slices_of(i: Instruction) -> ArrayShape:
    """What a gather gives or a scatter takes: a slice for each index."""
    return i.array if i.opcode == "gather" else i.operands[-1].array


def is_streamed(i: Instruction, table_bytes: int) -> bool:
    """Whether it is a core gather or scatter that an indexed stream should run, if tables may be so large."""
    if i.opcode not in ("gather", "scatter") or len(i.operands) > 3 or len(i.attrs.indexing.index_map) > 1:
        return False
    table, count, slices = i.operands[0].array, i.operands[1].array.size, slices_of(i)
    if i.opcode == "scatter" and slices.dims[1 + i.attrs.indexing.index_map[0]] > 1:
        return False  # Its updates could overlap in part.
    if count < _FEWEST_INDICES or not slices.size or table.bytes > table_bytes:
        return False
    is_short = slices.bytes <= _SHORT_SLICE_BYTES * count and table.bytes <= _TABLE_BYTES_AN_INDEX * count
    return is_short or slices.bytes >= 2 * table.bytes


def is_read_in_place(gather: Instruction, path: Sequence[Instruction]) -> bool:
    """Whether a dot should take each slice where it lies, in a command of its own.

    The `path` leads from a nest's result to the gather. The slices must be large, each must give other results, and the
    other factor must be no larger, since every command reads that anew.
    """
    count, value = gather.array.dims[0], gather
    axes: tuple[int, ...] = (0,)
    if len(gather.attrs.indexing.index_map) > 1 or gather.array.size < _LARGE_SLICE * count:
        return False
    for step in reversed(path):
        if step.opcode == "dot":
            side, numbers = step.operands.index(value), step.attrs.dot
            other, batch = step.operands[1 - side].array, (numbers.lhs_batch, numbers.rhs_batch)[side]
            shared = math.prod(value.array.dims[axis] for axis in axes if axis in batch)
            summed = (numbers.lhs_contracting, numbers.rhs_contracting)[side]
            is_square = step.operands[0] is step.operands[1]
            return not is_square and set(axes).isdisjoint(summed) and other.size * count <= gather.array.size * shared
        if step.opcode == "transpose":
            axes = tuple(map(step.attrs.dimensions.index, axes))
        elif step.opcode == "reshape" and (moved := reshaped_axes(axes, value.array.dims, step.array.dims)):
            axes = tuple(moved)
        else:
            break
        value = step
    return False
