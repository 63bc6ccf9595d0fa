"""Gives the kernel unit each product of a few rows with weights that are stored narrower than they are multiplied.

The engine reads only memory, so it would need the converted weights written out first, at several times their size.
A kernel converts and scales each weight as it arrives, exactly as the module says. `passes/loops/words.py` then lets
it take them as fast as the bus brings them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from hlocc.ir.hlo.building.axes import inverse
from hlocc.ir.hlo.building.emitter import Emitter
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.targets.target import Target

from .desugar.core import is_elementwise
from .simplify import simplify
from .simplify.constants import folded, widens_weights
from .simplify.engine import RULES
from .simplify.rules import Rules, Site
from .support.device import IN_A_KERNEL, LARGE_WEIGHTS, device_instructions, map_device_computations, multiplications
from .support.einsum import Einsum, Factor
from .support.scope import transform

_MOST_ROWS = 16
"""With more uses of each weight, the engine's multipliers outweigh the conversion's trip through memory."""
_WHOLE_WORDS = 32
"""So many weights fill whole words in every lane."""
_BLOCK_RANGE = 16
"""The factor by which a block of a long sum may differ from the size that is best for its error."""
_DEEPEST = 10
_CHEAP = {
    *("convert", "bitcast-convert", "add", "subtract", "multiply", "divide", "negate", "map", "and", "or", "xor"),
    *("shift-left", "shift-right-logical", "shift-right-arithmetic"),
}


def widen_constants(module: Module, target: Target) -> Module:
    """Folds the conversions of large constants, which `simplify` leaves, except those that a kernel will stream."""
    instructions = [i for computation in module.computations for i in computation.instructions]
    if not any(map(widens_weights, instructions)):
        return module
    trees = (found[1] for found in map(_streamed_operand, instructions) if found)
    streamed = {id(leaf.value.attrs.literal) for tree in trees for leaf in tree.leaves()}
    rule = Rules()

    @rule("convert")
    def widened_constant(b: Site, i: Instruction) -> Instruction | None:
        return folded(b, i) if widens_weights(i) and id(i.operands[0].attrs.literal) not in streamed else None

    return simplify(module, target, Rules(RULES, rule))


def stream_weights(module: Module) -> Module:
    """Marks those dots, and moves the views in their weights' expressions down to the stored arrays."""
    if not any(_streamed_operand(i) for computation in module.computations for i in computation.instructions):
        return module
    return map_device_computations(module, lambda computation: transform(computation, lambda i, _: _marked(i)))


def streamed_bytes(module: Module) -> int:
    """The stored size of the weights of all products of a few rows, whichever unit runs them, for each time it does."""
    products = ((_weights(i), runs) for i, runs in device_instructions(module.entry))
    return sum(runs * found[1].bits for found, runs in products if found) // 8


def block_for_streaming(dot: Instruction, axes: tuple[int, int], wanted: int) -> int:
    """The size near `wanted` of the blocks into which a dot's sum can be cut, along these axes of its two operands.

    Weights are streamed only if there is no remainder and the blocks nest with the groups that share a scale, and are
    read at full rate only if a block is whole words.
    """
    if not (found := _streamed_operand(dot)):
        return wanted
    (side, tree), dims = found, dot.operands[found[0]].array.dims
    length, cuts = dims[axes[side]], [run.low for run in _finest_runs(tree, dims) or [] if run.axis == axes[side]]
    near = range(-(-wanted // _BLOCK_RANGE), min(_BLOCK_RANGE * wanted + 1, length))
    sizes = [n for n in near if not length % n and all(not n % cut or not cut % n for cut in cuts)]
    sizes += [cut for cut in cuts if cut > 1]

    def cost(size: int) -> tuple[bool, int, float]:
        """Very short blocks come last, since their sums are too many to stay on the chip."""
        return size < wanted // 8, -math.gcd(size, _WHOLE_WORDS), abs(math.log(size / wanted))

    return min(sizes, key=cost, default=wanted)


class _Run(NamedTuple):
    """A part of the weights' `axis`: the digit of its index whose place values run from `low` to `high`."""

    axis: int
    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high // self.low


_Axes = tuple[tuple[_Run, ...], ...]
"""For each axis of an array, the parts of the weights' axes that it is made of, the slowest first."""


@dataclass(frozen=True)
class _Tree:
    """An elementwise operation on `operands` or, without any, an array that is read from memory."""

    value: Instruction
    axes: _Axes
    operands: tuple["_Tree", ...] = ()

    def leaves(self) -> Iterator["_Tree"]:
        if not self.operands:
            yield self
        for operand in self.operands:
            yield from operand.leaves()

    @property
    def bits(self) -> int:
        """What it reads from memory."""
        return sum(x.array.size * x.array.type.bits for x in {leaf.value for leaf in self.leaves()})


def _streamed_operand(dot: Instruction) -> tuple[int, _Tree] | None:
    """The weights of a dot that a kernel is to run."""
    found = _weights(dot)
    return found if found and found[1].operands and _finest_runs(found[1], dot.operands[found[0]].array.dims) else None


def _weights(dot: Instruction) -> tuple[int, _Tree] | None:
    """Of a product of a few rows: the number of the operand that holds the weights, and the expression for them."""
    if dot.opcode != "dot" or dot.array.type.is_complex or any(x.array.dynamic for x in dot.operands):
        return None
    side = int(dot.operands[1].array.size > dot.operands[0].array.size)
    weights = dot.operands[side].array
    if weights.size < LARGE_WEIGHTS or not 0 < multiplications(dot) <= _MOST_ROWS * weights.size:
        return None
    return side, _traced(dot.operands[side], tuple((_Run(axis, 1, size),) for axis, size in enumerate(weights.dims)), 0)


def _traced(i: Instruction, axes: _Axes, depth: int, *, repeated: bool = False) -> _Tree:
    """The expression for `i` that reads the least. Of a value that is `repeated`, only a conversion is done again."""
    stored = _Tree(i, axes)
    if depth == _DEEPEST:
        return stored
    if (viewed := _operand_axes(i, axes)) is not None:
        return _traced(i.operands[0], viewed, depth + 1, repeated=repeated or i.opcode == "broadcast")
    if i.opcode not in (("convert",) if repeated else _CHEAP) or not (i.opcode == "map" or is_elementwise(i)):
        return stored
    if any(x.array.type.is_complex for x in i.operands):
        return stored
    computed = _Tree(i, axes, tuple(_traced(x, axes, depth + 1, repeated=repeated) for x in i.operands))
    return computed if computed.bits < stored.bits else stored


def _operand_axes(view: Instruction, axes: _Axes) -> _Axes | None:
    match view.opcode:
        case "broadcast":
            pairs = zip(view.attrs.dimensions, view.operands[0].array.dims, strict=True)
            return tuple(axes[axis] if size > 1 else () for axis, size in pairs)
        case "transpose":
            return tuple(axes[axis] for axis in inverse(view.attrs.dimensions))
        case "reshape":
            return _regrouped([run for runs in axes for run in runs if run.size > 1], view.operands[0].array.dims)
    return None


def _regrouped(runs: list[_Run], dims: tuple[int, ...]) -> _Axes | None:
    """The same runs as axes of these sizes, cut where an axis ends inside one. None if a cut does not divide it."""
    axes: list[tuple[_Run, ...]] = []
    for size in reversed(dims):
        taken: list[_Run] = []
        while size > 1:
            run = runs.pop()
            if run.size > size and run.size % size == 0:
                runs.append(run._replace(low=run.low * size))
                run = run._replace(high=run.low * size)
            if size % run.size:
                return None
            taken.insert(0, run)
            size //= run.size
        axes.insert(0, tuple(taken))
    return tuple(axes)


def _finest_runs(tree: _Tree, dims: tuple[int, ...]) -> list[_Run] | None:
    """The weights' axes, cut wherever some leaf cuts them. None if two leaves' cuts do not nest."""
    cuts = defaultdict(set, {axis: {1, size} for axis, size in enumerate(dims)})
    for run in (run for leaf in tree.leaves() for runs in leaf.axes for run in runs):
        cuts[run.axis] |= {run.low, run.high}
    runs = [_Run(axis, low, high) for axis in cuts for high, low in pairwise(sorted(cuts[axis], reverse=True))]
    return None if any(run.high % run.low for run in runs) else runs


def _marked(dot: Instruction) -> Instruction | None:
    if not (found := _streamed_operand(dot)):
        return None
    (side, tree), b, einsum = found, Emitter(dot), Einsum.of(dot)
    weights, rows = (einsum.lhs, einsum.rhs) if side == 0 else (einsum.rhs, einsum.lhs)
    runs = _finest_runs(tree, weights.value.array.dims) or []
    dims = [run.size for run in runs]

    def within(coarse: _Run) -> list[int]:
        return [n for n, run in enumerate(runs) if run.axis == coarse.axis and coarse.low <= run.low < coarse.high]

    def spread(node: _Tree) -> Instruction:
        if node.operands:
            return b.like(node.value, *map(spread, node.operands), dims=dims)
        own = [number for axis in node.axes for run in axis for number in within(run)]
        return b.broadcast(b.reshape(node.value, (dims[number] for number in own)), dims, own)

    # The runs are the new labels, and the rows' own axes come after them.
    parts = {label: [len(runs) + label] for label in rows.labels}
    parts |= {label: [n for n, run in enumerate(runs) if run.axis == axis] for axis, label in enumerate(weights.labels)}
    sizes = dict(enumerate(dims)) | {len(runs) + label: size for label, size in einsum.sizes.items()}

    def split(labels: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(part for label in labels for part in parts[label])

    factors = [Factor(b.reshape(rows.value, map(sizes.__getitem__, split(rows.labels))), split(rows.labels))]
    factors.insert(side, Factor(spread(tree), split(weights.labels)))
    origin = replace(dot, attrs=replace(dot.attrs, unknown=(IN_A_KERNEL,)))
    return b.reshape(Einsum(factors[0], factors[1], split(einsum.result)).emit(b, origin), dot.array.dims)
