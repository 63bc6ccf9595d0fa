"""Unrolls a loop and jams the copies together, where a nest would leave its lanes or its adder idle.

Short rows that follow each other in memory become one long row. An operand that all rows share is repeated to
match. A reduction keeps a partial result for each of the unrolled iterations, and a second nest combines those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from hlocc.ir.core.design import Reduction
from hlocc.ir.core.plan import Access, Buffer, Ints, Nest, Plan, Port, Step, rewrite_steps
from hlocc.ir.core.program import Affine
from hlocc.ir.core.timing.machine import TYPICAL_LANES, TYPICAL_LAUNCH_CYCLES, Machine
from hlocc.ir.hlo.building.builder import Builder
from hlocc.ir.hlo.module import Instruction, post_order, rewrite
from hlocc.passes.hlo.support.patterns import identity_of

from .lower.nests import ScalarGraph
from .share_literals import untyped
from .vectorize import least_cycles, period_of

_LARGEST_FACTOR = 128
_LARGEST_EXTRA_BYTES = 2048
"""The most bytes that partial results, or a repeated operand, may take."""
_WORTH_IT = 0.75


def unroll_and_jam(plan: Plan, scratchpad_bytes: int, machine: Machine) -> Plan:
    def rule(step: Step) -> Sequence[Step]:
        if not isinstance(step, Nest) or step.product or math.prod(step.extents) < 4 * TYPICAL_LAUNCH_CYCLES:
            return (step,)
        if step.reduction.identity is None if step.reduction else step.tables:
            return (step,)
        return _fastest(step, scratchpad_bytes, machine, period_of(step, machine))

    return replace(plan, steps=rewrite_steps(plan.steps, rule))


def _fastest(nest: Nest, scratchpad_bytes: int, machine: Machine, period: int) -> list[Nest]:
    """The fastest way to unroll a nest. A memory-bound nest is assumed to get fewer lanes."""
    elements = math.prod(nest.extents)
    outside = [access for access in nest.accesses if access.buffer.seems_external(scratchpad_bytes)]
    bus = machine.stream_cycles(max(map(nest.bytes_through, outside), default=0)) / 2
    lanes = TYPICAL_LANES // 2 if bus >= elements / TYPICAL_LANES else TYPICAL_LANES

    def cycles(nests: list[Nest]) -> float:
        return max(
            sum(least_cycles(part, machine, lanes, period) for part in nests), bus
        ) + TYPICAL_LAUNCH_CYCLES * len(nests)

    most = _WORTH_IT * cycles([nest])
    if max(elements / lanes, bus) + 2 * TYPICAL_LAUNCH_CYCLES > most:
        return [nest]
    best = min(_ways(nest), key=cycles, default=[nest])
    return best if cycles(best) < most else [nest]


def _ways(nest: Nest) -> Iterator[list[Nest]]:
    for loop, extent in enumerate(nest.extents):
        counts = (n for n in range(2, min(extent // 2, _LARGEST_FACTOR) + 1) if not (extent % n and n & n - 1))
        for factor in counts if not nest.reduction or loop in nest.reduced else ():
            if way := (_in_partial_results if nest.reduction else _in_longer_rows)(nest, loop, factor):
                yield way


def _in_partial_results(nest: Nest, loop: int, factor: int) -> list[Nest] | None:
    """Splits a reduction in two: one makes a partial result for each unrolled iteration, and one combines those."""
    assert nest.reduction
    (value, init), combine = nest.body.root.operands, nest.reduction.combine
    extents = _with(nest.extents, loop, factor + nest.extents[loop] % factor)
    kept = [other for other in range(len(extents)) if other == loop or other not in nest.reduced]
    partials = _laid_out(nest, value, extents, kept)
    if partials.buffer.bytes > _LARGEST_EXTRA_BYTES:
        return None

    plain = ScalarGraph()
    reduction = Reduction(combine, plain.finish("finish", [plain.parameter(0, partials.type)]), nest.reduction.identity)
    later_ops = len([i for i in nest.reduction.finish.instructions if i.operands])  # Its root stands for the reduce.
    first = _with_results(nest, nest.inputs, [value, _neutral(init, combine.root.operands[0].opcode)])
    first = replace(first, outputs=(partials,), reduction=reduction, ops=max(nest.ops - later_ops + 1, 1))

    summed = Builder().parameter(len(nest.inputs), value.shape)
    second = replace(
        _with_results(nest, (*nest.inputs, partials), [summed, init]),
        extents=tuple(extent if other in kept else 1 for other, extent in enumerate(extents)),
        ops=min(later_ops, nest.ops),
        multiplies=False,
    )
    return [*_strip_mined(first, loop, factor, partials.buffer), _merged(second)]


def _neutral(init: Instruction, opcode: str) -> Instruction:
    """The identity for partial results: the initial value if it will do, so that both nests may share a kernel."""
    identity = Builder().constant(identity_of(opcode, init.array.type), init.array.type)
    assert identity.attrs.literal
    return init if init.attrs.literal and init.attrs.literal.value == identity.attrs.literal.value else identity


def _in_longer_rows(nest: Nest, loop: int, factor: int) -> list[Nest] | None:
    rows = [row for row, stride in enumerate(nest.outputs[0].strides) if stride == nest.outputs[0].type.bytes]
    if not rows or rows[0] == loop:
        return None
    copies: dict[Access, Access] = {}
    ahead = []
    for access in nest.operands:
        if access.strides[rows[0]] and not access.strides[loop]:
            moving = [other for other, stride in enumerate(access.strides) if stride or other == loop]
            extents = tuple(n if other in moving else 1 for other, n in enumerate(_with(nest.extents, loop, factor)))
            body = ScalarGraph()
            value = body.parameter(0, access.type)
            copy = copies[access] = _laid_out(nest, value, extents, moving)
            ahead.append(
                untyped(Nest(nest.label, extents, frozenset(), (access,), (copy,), body.finish("copy", [value])))
            )
    if not copies or any(copy.buffer.bytes > _LARGEST_EXTRA_BYTES for copy in copies.values()):
        return None
    wide = replace(
        nest, inputs=tuple(copies.get(port, port) if isinstance(port, Access) else port for port in nest.inputs)
    )
    return [*map(_merged, ahead), *_strip_mined(wide, loop, factor, *(copy.buffer for copy in copies.values()))]


def _strip_mined(nest: Nest, loop: int, factor: int, *narrow: Buffer) -> list[Nest]:
    """Strip-mines `loop`: it keeps `factor` iterations and is not reduced, and a new loop steps through the strips.

    The `narrow` buffers stand still along the new loop. Another nest does the iterations that are left over.
    """
    groups, rest = divmod(nest.extents[loop], factor)
    reduced = (nest.reduced - {loop}) | ({len(nest.extents)} if loop in nest.reduced else set())

    def part(start: int, count: int, times: int) -> Nest:
        def moved(access: Access) -> Access:
            stride, stands = access.strides[loop], access.buffer in narrow
            first = start if not stands else min(start, factor) if access in nest.outputs else 0
            strides = (*access.strides, 0 if stands else stride * factor)
            return replace(access, offset=access.offset + first * stride, strides=strides)

        def counted(index: Affine) -> Affine:
            return Affine(index.base + start * index.strides[loop], (*index.strides, index.strides[loop] * factor))

        extents = (*_with(nest.extents, loop, count), times)
        return _merged(replace(_with_indices(nest.with_accesses(moved), counted), extents=extents, reduced=reduced))

    return [part(0, factor, groups), *([part(groups * factor, rest, 1)] if rest else [])]


def _laid_out(nest: Nest, value: Instruction, extents: Ints, loops: list[int]) -> Access:
    """A new buffer with an axis for each of the loops, in the order of the nest's largest operand."""
    guide = max(nest.accesses, key=nest.bytes_through)
    strides, size = [0] * len(extents), value.array.type.bytes
    for loop in sorted(loops, key=lambda loop: abs(guide.strides[loop]) or math.inf):
        strides[loop], size = size, size * extents[loop]
    return Access(Buffer(f"{nest.label}_unrolled", size), value.array.type, 0, tuple(strides))


def _with_results(nest: Nest, ports: Sequence[Port], results: list[Instruction]) -> Nest:
    """The nest with another body, and with those of the ports that this reads."""
    body, used = ScalarGraph(), [i for i in post_order(results) if i.opcode == "parameter"]
    numbered = {i: body.parameter(i, i.array.type) for i in used}
    whole = rewrite(ScalarGraph().finish(nest.body.name, results), numbered.get)
    return replace(nest, inputs=tuple(ports[i.attrs.number] for i in used), body=whole)


def _merged(nest: Nest) -> Nest:
    """Collapses the loops that run once, or only carry on where another ends. A reduction keeps one."""
    extents = list(nest.extents)
    forms = [port.strides for port in (*nest.inputs, *nest.accesses) if port]
    for inner, outer in sorted(permutations(range(len(extents)), 2)) * 2:
        alike = (inner in nest.reduced) == (outer in nest.reduced) and extents[inner] > 1
        if alike and all(strides[outer] == strides[inner] * extents[inner] for strides in forms):
            extents[inner], extents[outer] = extents[inner] * extents[outer], 1
    loops = [loop for loop, extent in enumerate(extents) if extent > 1]
    loops += sorted(nest.reduced)[:1] if nest.reduced.isdisjoint(loops) else []

    def picked(values: Sequence[int]) -> Ints:
        return tuple(values[loop] for loop in loops)

    nest = nest.with_accesses(lambda access: replace(access, strides=picked(access.strides)))
    nest = _with_indices(nest, lambda index: Affine(index.base, picked(index.strides)))
    reduced = frozenset(number for number, loop in enumerate(loops) if loop in nest.reduced)
    return replace(nest, extents=picked(extents), reduced=reduced)


def _with_indices(nest: Nest, change: Callable[[Affine], Affine]) -> Nest:
    return replace(nest, inputs=tuple(change(port) if isinstance(port, Affine) else port for port in nest.inputs))


def _with(extents: Ints, loop: int, extent: int) -> Ints:
    return (*extents[:loop], extent, *extents[loop + 1 :])
