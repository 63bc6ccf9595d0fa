"""Turns a loop whose state is a few scalars or a short vector into a `scan`, which runs as one kernel with feedback.

The loop must have a known trip count. What it slices by its counter becomes an input of the scan, and what it writes by
its counter becomes an output. The scan's body has only elementwise operations, on scalars or on one batch of them.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from itertools import accumulate
from operator import mul

import numpy as np

from hlocc.ir.core.design import MAX_SCALARS, MAX_STREAMS
from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.attributes import SliceDim
from hlocc.ir.hlo.building.values import Value, stack
from hlocc.ir.hlo.module import Computation, Instruction, Module, post_order
from hlocc.ir.hlo.opcodes import has_side_effect
from hlocc.ir.hlo.shapes import ArrayShape, TupleShape
from hlocc.ir.hlo.types import Array
from hlocc.passes.hlo.control.hoist_invariants import invariant_values
from hlocc.passes.hlo.control.trip_count import counters, trip_count
from hlocc.passes.hlo.fuse import Policy
from hlocc.passes.hlo.fuse.groups import operations_in
from hlocc.passes.hlo.support.control import invariant_slots, slot_of
from hlocc.passes.hlo.support.device import map_device_computations
from hlocc.passes.hlo.support.patterns import is_dynamic, is_elementwise
from hlocc.passes.hlo.support.scope import Scope, transform, tuple_element, with_operands

from .branches import with_selects
from .scalarize import NotScalar, Scalarizer

_FEWEST_TRIPS, _MOST_TRIPS = 8, 2**31 - 1
"""A shorter loop gains too little. The trips of a longer one cannot be numbered in s32."""
_TRIPS_AT_ONCE = 2**18
"""The addresses of so many trips are checked together, which bounds the memory that the check takes."""
_LARGEST_BATCH = 4096
"""The launches of a loop over a larger one are long enough to hide their start."""


def find_recurrences(module: Module, policy: Policy) -> Module:
    def rule(i: Instruction, scope: Scope) -> Instruction | None:
        return _as_scan(i, scope, policy) if i.opcode == "while" else tuple_element(i)

    if not policy.recurrences or not any(i.opcode == "while" for c in module.computations for i in c.instructions):
        return module
    return map_device_computations(module, lambda computation: transform(computation, rule))


def _as_scan(loop: Instruction, scope: Scope, policy: Policy) -> Instruction | None:
    trips, shape = trip_count(loop), loop.shape
    if not trips or not _FEWEST_TRIPS <= trips <= _MOST_TRIPS or has_side_effect(loop) or is_dynamic(shape):
        return None
    if not isinstance(shape, TupleShape) or not all(isinstance(part, ArrayShape) for part in shape.elements):
        return None
    loop = with_selects(loop) if policy.selects else loop
    seen = (*loop.operands[0].operands, *(i for called in loop.attrs.called for i in called.instructions))
    if any(
        i.name in policy.kept and i.opcode == "constant" and i.array.type.is_integer and not i.array.rank for i in seen
    ):
        return None  # A new value might change how it counts.
    picked = scope.users and all(user.opcode == "get-tuple-element" for user in scope.users)
    used = {user.attrs.number for user in scope.users} if picked else set(range(len(shape.elements)))
    shaped = _Loop(loop, trips)
    for batch in shaped.batches():
        with suppress(NotScalar):
            return _Scan(shaped, batch, policy).results(used)
    return None


class _Loop:
    """The parts of a loop's state by what the body does to them: it counts, `stacks` slices, or has them as `state`."""

    def __init__(self, loop: Instruction, trips: int) -> None:
        body = loop.attrs.called[1]
        self.origin, self.trips = Value.of(loop), trips
        self.initial, self.following = self.origin.operands[0].operands, body.root.operands
        self.outside, self.counters = invariant_values(loop, body), counters(loop)
        self._positions: dict[tuple[Instruction, int], range | None] = {}
        changing = [n for n in range(len(self.initial)) if n not in self.counters and n not in invariant_slots(loop)]
        self.stacks = {n: rows for n in changing if (rows := self._rows_written(n, body))}
        self.state = [n for n in changing if n not in self.stacks]

    def batches(self) -> Iterator[int]:
        """The sizes of the leading dimensions that all of the state has, the largest first."""
        shapes = [self.initial[n].dims for n in self.state] or [
            self.following[n].operands[1].array.dims for n in self.stacks
        ]
        sizes = [set(accumulate(dims, mul, initial=1)) for dims in shapes]
        return (
            size
            for size in sorted(set.intersection(*sizes) if sizes else (), reverse=True)
            if 0 < size <= _LARGEST_BATCH
        )

    def _rows_written(self, slot: int, body: Computation) -> tuple[int, range] | None:
        """The axis and the row for each trip, if the body only writes one whole row of this array after another."""
        result = self.following[slot]
        readers = [user for i in body.instructions if slot_of(i) == slot for user in body.users[i]]
        if result.opcode != "dynamic-update-slice" or slot_of(result.operands[0]) != slot or readers != [result]:
            return None
        dims, sizes = result.array.dims, result.operands[1].array.dims
        moving = [axis for axis, size in enumerate(sizes) if size != dims[axis]]
        if len(moving) != 1 or sizes[moving[0]] != 1 or body.users[result] != [body.root]:
            return None
        rows = self.positions(result.operands[2 + moving[0]], dims[moving[0]] - 1)
        return (moving[0], rows) if rows and len(rows) > 1 and abs(rows.step) == 1 else None

    def positions(self, start: Instruction, most: int) -> range | None:
        """A slice's start at each trip, once clamped, if those are evenly spaced. One that stands still comes once."""
        if (start, most) not in self._positions:
            self._positions[start, most] = self._evenly_spaced(start, most) if most else range(1)
        return self._positions[start, most]

    def _evenly_spaced(self, start: Instruction, most: int) -> range | None:
        if (opening := self._values(start, np.arange(2), {})) is None:
            return None
        first, second = (min(max(int(value), 0), most) for value in opening)
        step = second - first
        for done in range(0, self.trips, _TRIPS_AT_ONCE):
            trips = np.arange(done, min(done + _TRIPS_AT_ONCE, self.trips))
            values = self._values(start, trips, {})
            if values is None or (values.astype(np.int64).clip(0, most) != first + step * trips).any():
                return None
        return range(first, first + (step * self.trips or 1), step or 1)

    def _values(self, i: Instruction, trips: Array, known: dict[Instruction, Array | None]) -> Array | None:
        """The value of a scalar at each of these trips, if it depends on nothing but counters."""
        if i not in known:
            found = None
            if (slot := slot_of(i)) in self.counters and slot is not None:
                first, step = (np.uint64(n % 2**64) for n in astuple(self.counters[slot]))
                found = (first + step * trips.astype(np.uint64)).astype(i.array.type.dtype)
            elif i.opcode == "constant":
                found = np.broadcast_to(np.asarray(interpreter.evaluate(i, [])), trips.shape)
            elif is_elementwise(i) and i.opcode != "map" and not i.array.rank:
                operands = [values for x in i.operands if (values := self._values(x, trips, known)) is not None]
                if len(operands) == len(i.operands):
                    spread = replace(i, shape=ArrayShape(i.array.type, trips.shape))
                    found = np.asarray(interpreter.evaluate(spread, operands))
            known[i] = found
        return known[i]


class _Scan:
    """The scan that stands for a loop, with a batch of this size. `inputs` has the array for each parameter's node."""

    def __init__(self, loop: _Loop, batch: int, policy: Policy) -> None:
        self.loop, self.policy, self.scalars = loop, policy, Scalarizer(loop.origin.instruction, batch)
        self.inputs: dict[Instruction, Value] = {}
        self.carries: dict[Instruction, Value] = {}
        self.codes: dict[Instruction, Array] = {}
        self.state = {
            n: self.scalars.array(loop.initial[n].dims, partial(self._carry, loop.initial[n])) for n in loop.state
        }

    def results(self, used: set[int]) -> Instruction:
        """What stands for the loop's last state. Only the parts that are `used` count towards the kernel's streams."""
        loop, origin = self.loop, self.loop.origin
        rows = {n: self._nodes(loop.following[n].operands[1]) for n in loop.stacks}
        finals = {n: self._nodes(loop.following[n]) for n in loop.state}
        scan = self._scan([node for nodes in (*rows.values(), *finals.values()) for node in nodes])
        outputs = sum(len(nodes) for n, nodes in (rows | finals).items() if n in used)
        self._require_fit(scan.instruction, outputs)

        results, made = list(loop.initial), iter(scan.elements())
        for n, nodes in rows.items():
            results[n] = self._stacked(results[n], [next(made) for _ in nodes], *loop.stacks[n])
        for n, nodes in finals.items():
            results[n] = stack([next(made) for _ in nodes], len(self.scalars.dims)).reshape(results[n].dims)
        for n, counter in loop.counters.items():
            results[n] = origin.constant(_wrapped(counter.after(loop.trips), results[n]), results[n].type)
        return origin.make("tuple", *results).instruction

    def _scan(self, results: list[Instruction]) -> Value:
        origin, emit, needed = self.loop.origin, self.scalars.emit, post_order(results)
        inputs = {node: self.inputs[node] for node in needed if node in self.inputs}
        if not inputs:  # A scan takes its length from an input.
            steps = origin.iota((self.loop.trips, *self.scalars.dims), 0)
            inputs[emit.parameter(0, ArrayShape(steps.type, self.scalars.dims))] = steps
        given = inputs | self.carries
        new = {node: emit.parameter(number, node.shape) for number, node in enumerate(given)}
        parameters = list(new.values())
        for node in needed:
            new.setdefault(node, with_operands(node, tuple(new[operand] for operand in node.operands)))
        root = new[results[0]] if len(results) == 1 else emit.pack([new[node] for node in results])
        called, carries = (Computation.of("step", root, parameters),), ("num_carries", str(len(self.carries)))
        scan = origin.make("scan", *given.values(), called=called, dimensions=(0,), unknown=(carries,))
        return origin.wrap(replace(scan.instruction, name=origin.instruction.name))

    def _require_fit(self, scan: Instruction, outputs: int) -> None:
        """Scalars of 32 bits that the streams have no room for go in the kernel's registers."""
        operands = [x for x in scan.operands if not self.policy.is_literal(x)]
        streams = len(operands) - min(sum(map(_is_register_operand, operands)), MAX_SCALARS)
        if streams + outputs > MAX_STREAMS or not outputs or not self.policy.has_room(operations_in(scan)):
            raise NotScalar

    def _stacked(self, array: Value, columns: list[Value], axis: int, rows: range) -> Value:
        """The array with the rows that the loop writes."""
        others = [size for other, size in enumerate(array.dims) if other != axis]
        written = stack(columns, columns[0].rank).reshape([len(rows), *others])
        if rows.step < 0:
            written = written.make("reverse", written, dimensions=(0,))
        written = written.move_axis(0, axis)
        return (
            written
            if len(rows) == array.dims[axis]
            else array.updated(axis, array.constant(min(rows[0], rows[-1])), written)
        )

    def _nodes(self, i: Instruction) -> list[Instruction]:
        if self.scalars.batch > 1 and not self.scalars.batch_rank(i.array.dims):
            raise NotScalar
        return self.scalars.nodes_of(self._value(i))

    def _value(self, root: Instruction) -> Array:
        pending = [root]
        while pending:
            i = pending[-1]
            if i not in self.codes and (leaf := self._leaf(i)) is not None:
                self.codes[i] = leaf
            if i in self.codes:
                pending.pop()
            elif missing := [operand for operand in i.operands if operand not in self.codes]:
                pending += missing
            else:
                self.codes[i] = self.scalars.apply(i, [self.codes[operand] for operand in i.operands])
        return self.codes[root]

    def _leaf(self, i: Instruction) -> Array | None:
        """The codes of a value that the scan's body takes, and does not compute."""
        loop, slot = self.loop, slot_of(i)
        if (
            not isinstance(i.shape, ArrayShape)
            or i.shape.type.is_complex
            or (i in loop.outside and i.opcode == "broadcast")
        ):
            return None
        if slot is not None and slot in self.state:
            return self.state[slot]
        if slot is not None and slot in loop.counters:
            return self.scalars.array((), lambda _: self._input(self._counts(slot)))
        if i in loop.outside and self.policy.is_literal(loop.outside[i]) and not i.shape.rank:
            return self.scalars.array((), lambda _: self.scalars.emit.broadcast(loop.outside[i], self.scalars.dims))
        if i in loop.outside:
            return self._sliced(loop.outside[i], i.shape.dims, [range(1)] * i.shape.rank)
        if i.opcode == "dynamic-slice" and i.operands[0] in loop.outside:
            sides = zip(i.operands[1:], i.operands[0].array.dims, i.shape.dims, strict=True)
            starts = [found for start, size, taken in sides if (found := loop.positions(start, size - taken))]
            if len(starts) == i.shape.rank:
                return self._sliced(loop.outside[i.operands[0]], i.shape.dims, starts)
        return None

    def _counts(self, slot: int) -> Value:
        counter, first = self.loop.counters[slot], self.loop.initial[slot]
        counts = first.iota((self.loop.trips, *self.scalars.dims), 0).convert(first.type)
        counts = counts if counter.step == 1 else counts * _wrapped(counter.step, first)
        return counts + counter.first if counter.first else counts

    def _sliced(self, source: Instruction, sizes: tuple[int, ...], starts: list[range]) -> Array:
        """The codes of a slice that has these starts at each trip. At most one of them may move."""
        rank, dims = self.scalars.batch_rank(sizes), (self.loop.trips, *self.scalars.dims)
        moving = [axis for axis, positions in enumerate(starts) if len(positions) > 1]
        if len(moving) > 1 or any(axis < rank and sizes[axis] > 1 for axis in moving):
            raise NotScalar

        def column(at: tuple[int, ...]) -> Instruction:
            x = self._element(self.loop.origin.wrap(source), sizes[:rank], at, starts)
            if moving:
                x = x.make("reverse", x, dimensions=(moving[0],)) if starts[moving[0]].step < 0 else x
                x = x.move_axis(moving[0], 0)
            x = x.reshape([*dims[: len(moving)], *self.scalars.dims[:rank]])
            return self._input(x.broadcast(dims, [*[0] * len(moving), *[1] * bool(rank)]))

        return self.scalars.array(sizes, column)

    @staticmethod
    def _element(array: Value, batch: tuple[int, ...], at: tuple[int, ...], starts: list[range]) -> Value:
        """The slice of an array that has one element of a moving window, for the whole batch and all trips."""
        spans = [*((0, size) for size in batch), *((offset, 1) for offset in at)]
        slices = tuple(
            SliceDim(min(ends[0], ends[-1]) + offset, max(ends[0], ends[-1]) + offset + size, abs(ends.step))
            for ends, (offset, size) in zip(starts, spans, strict=True)
        )
        whole = slices == tuple(SliceDim(0, size) for size in array.dims)
        return array if whole else array.make("slice", array, slices=slices)

    def _input(self, array: Value) -> Instruction:
        return self._parameter(self.inputs, array)

    def _carry(self, initial: Value, at: tuple[int, ...]) -> Instruction:
        if self.policy.is_literal(initial.instruction):
            scalar = initial.operands[0] if initial.opcode == "broadcast" else initial
            return self._parameter(self.carries, scalar.broadcast(self.scalars.dims))
        batch = initial.dims[: initial.rank - len(at)]
        return self._parameter(
            self.carries, self._element(initial, batch, at, [range(1)] * initial.rank).reshape(self.scalars.dims)
        )

    def _parameter(self, kind: dict[Instruction, Value], operand: Value) -> Instruction:
        node = self.scalars.emit.parameter(0, ArrayShape(operand.type, self.scalars.dims))
        kind[node] = operand
        return node


def _is_register_operand(operand: Instruction) -> bool:
    """Whether all of its elements are one word of memory, which the sequencer could read."""
    source = operand.operands[0] if operand.opcode == "broadcast" else operand
    return source.array.size == 1 and source.array.type.bytes == 4


def _wrapped(number: int, like: Value) -> int:
    """The number as an integer of that value's type holds it."""
    return int(np.array(number % 2**64, np.uint64).astype(like.type.dtype))
