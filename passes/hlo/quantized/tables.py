"""Makes lookup tables: of a gather from a small constant, and of any costly function of one 8-bit value."""

import numpy as np

from hlocc.ir.arith.operators import Operator, supports
from hlocc.ir.core.datapath import literal_bits
from hlocc.ir.hlo.building.emitter import Emitter
from hlocc.ir.hlo.building.functions import trace
from hlocc.ir.hlo.building.values import Value
from hlocc.ir.hlo.module import Instruction
from hlocc.ir.hlo.numbers import to_bits
from hlocc.ir.hlo.ranges import Range, Ranges, has_range
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.tables import MOST_ENTRIES
from hlocc.ir.hlo.types import S32, U8, Array, type_of
from hlocc.passes.hlo.simplify.rules import Rules, Site
from hlocc.passes.hlo.support.patterns import splat_of, value_of
from hlocc.targets.logic import operator_area
from hlocc.targets.target import Target

from .functions import Function, clamped

rule = Rules()

_FEWEST_LOOKUPS = 4
"""The fewest lookups worth a table in a core. Its sequencer does fewer as quickly as a kernel is launched."""
_LUTS_PER_DSP = 100
"""The LUTs that a DSP block counts as, since requantisations compete with the engine for them."""
_CLEARLY_SMALLER = 1.5
"""How much smaller a table must be. It serves one function, while operators can serve several."""
_DEQUANTIZING = frozenset({"add", "convert", "multiply", "subtract"})
_CHEAP = frozenset({"add", "and", "clamp", "compare", "convert", "maximum", "minimum", "or", "select", "subtract"})


def lookup(b: Emitter, x: Instruction, values: Range, entries: Array) -> Instruction:
    """`entries[x - values.low]`. The table is turned so that the low bits of x are the index, which takes no adder."""
    element, size = type_of(entries.dtype), 1 << (values.size - 1).bit_length()
    if len(np.unique(to_bits(entries))) == 1:
        return b.full(entries[0], x.array.with_type(element))
    turned = np.zeros(size, entries.dtype)
    turned[(values.low % size + np.arange(values.size)) % size] = entries
    index = Value(b.convert(x, U8), b)
    if not values.within(Range(0, size - 1)) and size < MOST_ENTRIES:
        index = index & size - 1
    table = trace(index, "table", [ArrayShape(U8)], lambda at: at.constant(turned, element).at(0, at.convert(S32)))
    return b.op("map", index.instruction, called=(table,))


@rule("gather")
def gather_from_table(b: Site, i: Instruction) -> Instruction | None:
    axes = i.attrs.indexing.index_map
    return _looked_up(b, i, axes[0]) if len(axes) == 1 and set(i.attrs.sizes) == {1} else None


@rule("dynamic-slice")
def slice_from_table(b: Site, i: Instruction) -> Instruction | None:
    return _looked_up(b, i, 0) if i.array.dims == (1,) else None


def _looked_up(b: Site, i: Instruction, axis: int) -> Instruction | None:
    """An instruction that reads single elements along an axis, as a table if they are a small constant's."""
    table, indices = i.operands
    entries, fewest = value_of(table), _FEWEST_LOOKUPS if b.target.architecture == "core" else 1
    if entries is None or entries.size > MOST_ENTRIES or table.array.type.is_complex or i.array.size < fewest:
        return None
    if entries.shape[axis] != entries.size:
        return None
    given = b.ranges[indices]
    used = Range(*(min(max(end, 0), entries.size - 1) for end in given))
    index = b.reshape(indices, i.array.dims)
    return lookup(
        b, index if used == given else clamped(b, index, *used), used, entries.ravel()[used.low : used.high + 1]
    )


def tabulated(b: Emitter, f: Function, x: Instruction, ranges: Ranges, target: Target) -> Instruction | None:
    """`f(x)` as a table, if that is the smaller circuit."""
    values, element = ranges[f.inputs[0]], f.root.array.type
    if not f.has_floats and all(step.opcode in _CHEAP or _shifts_by_literal(step) for step in f.steps):
        return None
    if element.is_float and all(step.opcode in _DEQUANTIZING for step in f.steps):
        return None  # One kernel does this for every layer.
    if element.is_complex or any(step.array.type.is_complex for step in f.steps):
        return None
    table = lookup(b, x, values, f(values.listed()).ravel())
    if table.opcode != "map":
        return table
    return (
        table
        if _luts(table, ranges, target) * _CLEARLY_SMALLER < sum(_luts(s, ranges, target) for s in f.steps)
        else None
    )


def _shifts_by_literal(i: Instruction) -> bool:
    return i.opcode.startswith("shift") and splat_of(i.operands[1]) is not None


def _luts(i: Instruction, ranges: Ranges, target: Target) -> float:
    if not supports(i.opcode, [x.array.type for x in i.operands], i.array.type):
        return np.inf
    literals = tuple(
        literal_bits(x.operands[0]) if x.opcode == "broadcast" and splat_of(x) is not None else None for x in i.operands
    )
    operator = Operator.of(i, literals).sized([ranges[x] if has_range(x) else None for x in i.operands])
    size = operator_area(operator, target.pipeline_mhz, target.family)
    return size.luts + _LUTS_PER_DSP * size.dsps
