"""Runs nests that work on the same rows block by block, so that what passes between them stays on the chip.

A softmax is four nests. One after the other, each streams a whole array through the bus. As a chain, a block
of rows is loaded once, goes through all four, and is stored while the next block is loaded.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise

from hlocc.ir.core.plan import (
    Access,
    Buffer,
    Choice,
    Loop,
    Nest,
    Plan,
    Step,
    Steps,
    buffers_read,
    buffers_written,
    rewrite_steps,
    table_room,
    walk,
)
from hlocc.ir.core.program import Affine, Assign
from hlocc.ir.core.scalars import Scalar, Variable, apply, minimum
from hlocc.ir.core.timing.machine import TYPICAL_LANES, TYPICAL_LAUNCH_CYCLES, Machine

from .lower.nests import Element, NestBuilder
from .share_literals import untyped
from .vectorize import period_of

_BLOCK_BYTES = 8192
_LONGEST_CHAIN = 24
_LARGEST_TABLE_BYTES = 16_384


def chain_nests(plan: Plan, scratchpad_bytes: int, machine: Machine) -> Plan:
    """Chains the nests that share rows, where that saves cycles, for a scratchpad of at most that many bytes."""
    uses = Counter(buffer for step, _ in walk(plan.steps) for buffer in (*buffers_read(step), *buffers_written(step)))
    external = {buffer for buffer in uses if buffer.seems_external(scratchpad_bytes)}
    chainer = _Chainer(
        uses, external, min(_BLOCK_BYTES, scratchpad_bytes // 16), machine, cache(partial(period_of, machine=machine))
    )

    def inside(step: Step) -> Sequence[Step]:
        if isinstance(step, Choice):
            return (replace(step, cases=tuple(map(chainer.block, step.cases))),)
        return (replace(step, body=chainer.block(step.body)) if isinstance(step, Loop) else step,)

    return replace(plan, steps=chainer.block(rewrite_steps(plan.steps, inside)))


@dataclass(frozen=True)
class _Link:
    """A nest whose loop `loop` runs through the rows, with `per_row` iterations for each."""

    nest: Nest
    loop: int
    per_row: int

    @property
    def rows(self) -> int:
        return self.nest.extents[self.loop] // self.per_row

    def pitch(self, access: Access) -> int | None:
        """The bytes of a row, if the access sees its buffer as [planes][rows][pitch] and stays in its own row."""
        pitch = access.strides[self.loop] * self.per_row
        if pitch <= 0 or access.lookup or not isinstance(access.offset, int):
            return None
        plane = pitch * self.rows
        first = last = access.offset % plane
        for loop, (extent, stride) in enumerate(zip(self.nest.extents, access.strides, strict=True)):
            reach = stride * ((self.per_row if loop == self.loop else extent) - 1) if stride % plane else 0
            first, last = first + min(reach, 0), last + max(reach, 0)
        return pitch if first >= 0 and last + access.type.bytes <= pitch else None

    @cached_property
    def _shape(self) -> tuple[int, int, bool]:
        """The iterations and the results for each step of `loop`, and whether the lanes run along it."""
        nest, largest = self.nest, max(self.nest.accesses, key=lambda access: access.buffer.bytes)
        iterations = math.prod(nest.extents) // nest.extents[self.loop]
        sums = iterations // math.prod(nest.extents[loop] for loop in nest.reduced)
        return iterations, sums, largest.strides[self.loop] == largest.type.bytes

    def cycles(self, block: int, period: int) -> float:
        """The cycles for a block of rows. Unroll-and-jam fills idle lanes or adders, for two more launches."""
        (iterations, results, across), length = self._shape, block * self.per_row
        steps, sums, idle = iterations * length / TYPICAL_LANES, float(results * length), 1.0
        if across:
            vectors = -(-length // TYPICAL_LANES)
            idle, sums = vectors * TYPICAL_LANES / length, sums * vectors / length
        plain = steps * idle * (max(1, period / sums) if self.nest.reduced else 1)
        return TYPICAL_LAUNCH_CYCLES + min(plain, steps + 2 * TYPICAL_LAUNCH_CYCLES)

    def traffic(self, accesses: Sequence[Access], external: set[Buffer]) -> int:
        """The bytes that cross the bus for all rows of these."""
        outside = (access for access in accesses if access.buffer in external and access.strides[self.loop])
        return sum(min(self.nest.bytes_through(access), access.buffer.bytes) for access in outside)

    def covers(self, access: Access) -> bool:
        return self.nest.bytes_through(access) >= access.buffer.bytes


@dataclass(frozen=True)
class _Use:
    link: _Link
    access: Access
    writes: bool


@dataclass(frozen=True)
class _Blocked:
    """A buffer of which the chain keeps one block on the chip."""

    pitch: int
    planes: int
    example: Access
    loaded: bool
    stored: bool

    def cycles(self, block: int, rows: int, machine: Machine) -> float:
        """The time to move a block. A plane's part of it may begin and end inside a beat."""
        if self.planes == 1:
            return machine.stream_cycles(block * self.pitch) + machine.bus.gap + machine.bus.turnaround
        return machine.copy(self.planes, block * self.pitch, self.pitch * math.gcd(block, rows)).cycles


@dataclass(frozen=True)
class _Chain:
    """Nests that run block by block. `all_uses` counts each buffer's accesses in the whole plan."""

    links: tuple[_Link, ...]
    all_uses: Counter[Buffer]
    external: set[Buffer]
    machine: Machine

    @property
    def rows(self) -> int:
        return self.links[0].rows

    @cached_property
    def uses(self) -> dict[Buffer, list[_Use]]:
        uses: dict[Buffer, list[_Use]] = {}
        for link in self.links:
            for accesses, writes in ((link.nest.operands, False), (link.nest.outputs, True)):
                for access in accesses:
                    uses.setdefault(access.buffer, []).append(_Use(link, access, writes))
        return uses

    def pitch(self, buffer: Buffer) -> int | None:
        pitches = {use.link.pitch(use.access) for use in self.uses[buffer]}
        return pitches.pop() if len(pitches) == 1 else None

    @property
    def is_sound(self) -> bool:
        """Whether no row reads or writes what another writes."""
        written = {buffer: uses for buffer, uses in self.uses.items() if any(use.writes for use in uses)}
        # The blocks keep a scatter's updates in their order.
        scattered = {b for b, uses in written.items() if all(u.access.lookup and u.link is uses[0].link for u in uses)}
        return all(self.pitch(buffer) for buffer in written.keys() - scattered)

    @property
    def is_repeatable(self) -> bool:
        """Whether a row may be done twice: nothing that it reads is overwritten later."""
        return not any(later.writes and not use.writes for uses in self.uses.values() for use, later in pairwise(uses))

    @cached_property
    def blocked(self) -> dict[Buffer, _Blocked]:
        found = {}
        for buffer, uses in self.uses.items():
            if not (pitch := self.pitch(buffer)):
                continue
            planes = -(-buffer.bytes // (pitch * self.rows))
            narrowest = min((use.access for use in uses), key=lambda access: access.type.bytes)
            whole = buffer.bytes % (pitch * self.rows) == 0 and any(use.link.covers(use.access) for use in uses)
            if buffer.role is None and len(uses) == self.all_uses[buffer]:
                found[buffer] = _Blocked(pitch, planes, narrowest, loaded=False, stored=False)
            elif whole and buffer in self.external:
                filled = uses[0].writes and uses[0].link.covers(uses[0].access)
                found[buffer] = _Blocked(pitch, planes, narrowest, not filled, any(use.writes for use in uses))
        return found

    @cached_property
    def streamed(self) -> float:
        """The bus's cycles for what each nest still loads by itself."""
        unblocked = (self.uses.keys() - self.blocked.keys()) & self.external
        sizes = (link.traffic(link.nest.operands, unblocked) for link in self.links)
        return self.machine.stream_cycles(sum(sizes))

    def cycles_apart(self) -> float:
        def cycles(link: _Link) -> float:
            sizes = (link.traffic(accesses, self.external) for accesses in (link.nest.operands, link.nest.outputs))
            moving = self.machine.both_ways(*map(self.machine.stream_cycles, sizes))
            return max(moving, math.prod(link.nest.extents) / TYPICAL_LANES) + TYPICAL_LAUNCH_CYCLES

        return sum(map(cycles, self.links))

    def cycles(self, block: int, period: Callable[[Nest], int]) -> float:
        """The chain's cycles, with loads, kernels and stores as a pipeline that takes one block at a time."""
        sizes = [(part, part.cycles(block, self.rows, self.machine)) for part in self.blocked.values()]
        load, store = sum(n for part, n in sizes if part.loaded), sum(n for part, n in sizes if part.stored)
        load += self.streamed * block / self.rows
        work = sum(link.cycles(block, period(link.nest)) for link in self.links)
        return load + work + store + (-(-self.rows // block) - 1) * max(self.machine.both_ways(load, store), work)

    def block_sizes(self, most_bytes: int) -> Iterator[int]:
        """The block sizes worth trying. A block of columns, or one of very few rows, may be twice as large."""
        largest = max(self.blocked.values(), key=lambda part: part.pitch * part.planes)
        row_bytes = largest.pitch * largest.planes
        few = 4 * TYPICAL_LANES if largest.pitch < 4 * TYPICAL_LANES and largest.planes > 1 else 2
        most = min(max(most_bytes // row_bytes, min(few, 2 * most_bytes // row_bytes)), -(-self.rows // 2))
        # Of the blocks that make as many trips, only the smallest and those that fill the lanes can be best.
        even = {-(-self.rows // -(-self.rows // block)) for block in range(1, min(most + 1, self.rows))}
        blocks = sorted({-(-block // unit) * unit for block in even for unit in (1, 4, TYPICAL_LANES)})
        repeatable = self.is_repeatable
        return (block for block in blocks if block <= most and (repeatable or self.rows % block == 0))

    def steps(self, block: int) -> Steps:
        """The chain as a loop over blocks. The last block overlaps the one before, so as to end with the last row."""
        row = Variable("row")
        start = minimum(row, self.rows - block) if self.rows % block else row
        copies = {
            buffer: Buffer(f"{buffer.name}_block", block * part.pitch * part.planes)
            for buffer, part in self.blocked.items()
        }

        def transfer(buffer: Buffer, *, loads: bool) -> Nest:
            part, nest = self.blocked[buffer], NestBuilder(self.uses[buffer][0 if loads else -1].link.nest.label)
            element = part.example.type
            plane, along = nest.loop(part.planes), nest.loop(block * part.pitch // element.bytes) * element.bytes
            outside = Element(buffer, element, (plane * self.rows + start) * part.pitch + along)
            inside = Element(copies[buffer], element, plane * block * part.pitch + along)
            return untyped(nest.finish([nest.read(outside if loads else inside)], [inside if loads else outside]))

        body: Steps = (
            *(transfer(buffer, loads=True) for buffer, part in self.blocked.items() if part.loaded),
            *(self._cut(link, block, start, copies) for link in self.links),
            *(transfer(buffer, loads=False) for buffer, part in self.blocked.items() if part.stored),
            Assign(row, row + block),
        )
        return Assign(row, 0), Loop((), apply("less", row, self.rows), body, -(-self.rows // block))

    def _cut(self, link: _Link, block: int, start: Scalar, copies: dict[Buffer, Buffer]) -> Nest:
        first = start * link.per_row

        def moved(access: Access) -> Access:
            if access.buffer not in copies:
                return replace(access, offset=access.offset + first * access.strides[link.loop])
            pitch = self.blocked[access.buffer].pitch
            plane, kept = pitch * self.rows, pitch * block
            assert isinstance(access.offset, int)
            offset = access.offset // plane * kept + access.offset % plane
            strides = tuple(stride if stride % plane else stride // plane * kept for stride in access.strides)
            return Access(copies[access.buffer], access.type, offset, strides)

        nest = link.nest.with_accesses(moved)
        inputs = tuple(
            Affine(port.base + first * port.strides[link.loop], port.strides) if isinstance(port, Affine) else port
            for port in nest.inputs
        )
        extents = tuple(block * link.per_row if loop == link.loop else n for loop, n in enumerate(nest.extents))
        return replace(nest, extents=extents, inputs=inputs)


def _links(step: Step, rows: int) -> Iterator[_Link]:
    """The ways in which a step can run by rows.

    A large table might have to be loaded again for each block, and a scan needs many rows at once to hide its latency.
    """
    if not isinstance(step, Nest) or step.product or (step.reduction and step.reduction.scans):
        return
    if table_room([step], 1) <= _LARGEST_TABLE_BYTES:
        for loop, extent in enumerate(step.extents):
            if loop not in step.reduced and extent % rows == 0:
                yield _Link(step, loop, extent // rows)


@dataclass(frozen=True)
class _Chainer:
    uses: Counter[Buffer]
    external: set[Buffer]
    block_bytes: int
    machine: Machine
    period: Callable[[Nest], int]

    def block(self, steps: Steps) -> Steps:
        result: list[Step] = []
        at = 0
        while at < len(steps):
            _, taken, replacement = max(self._offers(steps[at : at + _LONGEST_CHAIN]), key=lambda offer: offer[0])
            result += replacement
            at += taken
        return tuple(result)

    def _offers(self, steps: Steps) -> Iterator[tuple[float, int, Steps]]:
        """Ways to run the first few steps: the cycles saved, how many steps, and what stands for them."""
        yield 0, 1, steps[:1]
        if not isinstance(steps[0], Nest) or all(access.buffer.bytes <= _BLOCK_BYTES for access in steps[0].accesses):
            return
        # A nest that is all elementwise has only one loop, and learns of rows from those after it.
        extents = (extent for step in steps[:3] if isinstance(step, Nest) for extent in step.extents)
        for rows in sorted(set(extents)):
            for link in _links(steps[0], rows):
                chain, ahead = self._grown(_Chain((link,), self.uses, self.external, self.machine), steps[1:])
                if len(chain.links) < 2 or not chain.blocked:
                    continue
                cycles = partial(chain.cycles, period=self.period)
                if block := min(chain.block_sizes(self.block_bytes), key=cycles, default=None):
                    saved = 0.95 * chain.cycles_apart() - cycles(block)
                    yield saved, len(chain.links) + len(ahead), (*ahead, *chain.steps(block))

    def _grown(self, chain: _Chain, steps: Steps) -> tuple[_Chain, list[Nest]]:
        """The chain with as many of the steps as can join it, and those among them that go ahead of it instead."""
        ahead: list[Nest] = []
        passed = 0
        for step in steps:
            if not isinstance(step, Nest) or step.product:
                break
            written = {buffer for buffer, uses in chain.uses.items() if any(use.writes for use in uses)}
            depends = not written.isdisjoint(buffers_read(step)) or any(b in chain.uses for b in buffers_written(step))
            if depends or any(chain.pitch(buffer) for buffer in buffers_read(step) if buffer in chain.uses):
                longer = (replace(chain, links=(*chain.links, link)) for link in _links(step, chain.rows))
                if not (found := next((option for option in longer if option.is_sound), None)):
                    break
                chain, passed = found, len(ahead)
            else:
                ahead.append(step)
        return chain, ahead[:passed]
