"""Walks a plan, giving buffers their regions and nests their tiles."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from hlocc.ir.core.design import Design, Kernel
from hlocc.ir.core.plan import (
    Access,
    Buffer,
    Choice,
    Fresh,
    HostCall,
    Loop,
    Move,
    Nest,
    Placed,
    Plan,
    Product,
    Read,
    Step,
    Steps,
    buffers_read,
    buffers_written,
    walk,
)
from hlocc.ir.core.program import (
    Block,
    Branch,
    Copy,
    Feed,
    Fetch,
    Flip,
    Host,
    Program,
    Region,
    Slot,
    Statement,
    Stream,
    While,
)
from hlocc.ir.core.timing.estimate import Work
from hlocc.ir.core.timing.machine import Machine
from hlocc.ir.hlo.types import ElementType
from hlocc.passes.loops.kernels import Kernels, Task, tasks_of
from hlocc.support.errors import Error

from .allocation import Allocator, layer_starts, lifetimes
from .bank_conflicts import BankConflicts
from .banking import Banks
from .cost import rebanked
from .emit import direct_copy, emit, only_moves, tile_regions, zero_halves
from .packing import packed_layout, reads_once_each, with_whole_vectors
from .problem import Operand, Problem, mover_variant
from .search import NoRoom, TileSearch

_TIGHT_LOOP = 2
"""A loop of up to so many nests comes round too soon for single buffers."""
_HOT_SHARE = 0.25
_MOST_DOUBLED = 6
"""Each takes one of the sequencer's registers for as long as its loop runs."""
_LEAST_HOLE = 16
"""Bytes between the elements of a row that are cheaper to read than to skip, on any memory."""
_LEAST_LEAD = 256
"""Cycles by which the sequencer is ahead of the units anyway."""
_LARGEST_BUFFER = 2**31 - 1


@dataclass(frozen=True, eq=False)
class TileOptions:
    """The hardware to tile for. The design will get the kernels, counters and skewed banks that the program needs."""

    design: Design
    kernels: Kernels
    most_lanes: int
    search: TileSearch

    def mover(self, element: ElementType) -> tuple[Kernel, int]:
        variant = mover_variant(element)
        self.kernels.lanes.setdefault(variant, min(self.design.scratchpad.width // element.bytes, self.most_lanes))
        return self.kernels[variant], self.kernels.lanes[variant]


def tile_plan(plan: Plan, options: TileOptions) -> Program:
    """The program, with no waits yet."""
    return _Scheduler(plan, options).program()


def _iterations(task: Task) -> int:
    return task.runs * math.prod(task.nest.extents)


class _Scheduler:
    def __init__(self, plan: Plan, options: TileOptions) -> None:
        tasks, design = tasks_of(plan), options.design
        self.plan, self.tasks, self.options, self.design = plan, tasks, options, design
        self.allocator = Allocator(
            plan, design.scratchpad, BankConflicts(tasks.values(), options.kernels.lanes, design)
        )
        self.born, self.dying = lifetimes(plan.steps)
        self.iterations = sum(map(_iterations, tasks.values()))
        self.reads = Counter(buffer for step, _ in walk(plan.steps) for buffer in buffers_read(step))
        self.bus_free = 0.0  # since the last nest that loads inside its tile loops
        self.next_product: dict[Nest, Product | None] = {}
        product = None
        for nest in reversed(tasks):
            self.next_product[nest] = product = nest.product or product
        self.following = dict(zip(tasks, list(tasks.values())[1:], strict=False))
        self.rings = {ring.buffer for ring in plan.rings}
        self.doubled: set[Buffer] = set()
        self.originals: dict[Buffer, Region] = {}  # in external memory, of what a loop keeps on the chip
        self.wants_memory = False
        # In a tight loop: the statements that go before it.
        self.preamble: list[Statement] | None = None

    def program(self) -> Program:
        plan, allocator = self.plan, self.allocator
        for ring in plan.rings:
            allocator.acquire(ring.buffer)
        body = list(self._block(plan.steps))
        before, after = list[Host](), list[Host]()
        while body and isinstance(body[0], Host):
            before.append(body[0])
            del body[0]
        while body and isinstance(body[-1], Host):
            after.insert(0, body[-1])
            del body[-1]
        entries = allocator.all_entries()
        for entry in entries:
            if entry.bytes > _LARGEST_BUFFER:
                raise Error(f"{entry.name} takes {entry.bytes:,} bytes, past the limit of 2 GB in one buffer")
        feeds = (
            Feed(ring.channel, ring.depth, ring.buffer.bytes // ring.depth, tuple(map(self._slots, ring.forms)))
            for ring in plan.rings
        )
        named = [array for array in plan.constants if array[0] in allocator.regions]
        return Program(
            tuple(body),
            entries,
            self._slots(plan.arguments),
            self._slots(plan.results),
            allocator.constants(),
            tuple(zip((buffer.name for buffer, _, _ in named), self._slots(tuple(named)), strict=True)),
            tuple(feeds),
            tuple(before),
            tuple(after),
            self.wants_memory or allocator.spilled > 0,
        )

    def _slots(self, arrays: tuple[Placed, ...]) -> tuple[Slot, ...]:
        slots = []
        for buffer, offset, shape in arrays:
            region = self.originals.get(buffer, self.allocator.regions[buffer])
            assert region.entry is not None
            layout, packed = self.allocator.layouts.get(buffer, ()), buffer.bytes < shape.bytes
            slots.append(Slot(region.entry, region.start + offset, shape, layout, packed))
        return tuple(slots)

    def _block(self, steps: Steps) -> Block:
        block: list[Statement] = []
        starts = layer_starts(steps)
        for number, step in enumerate(steps):
            if number in starts:
                self.allocator.rewind()
            for buffer in self.born.get(id(step), ()):
                self.allocator.acquire(buffer)
            block += self._statements(step)
            for buffer in self.dying.get(id(step), ()):
                # A loop releases its own doubles and copies. A donated argument may be copied, yet is not read-only.
                held = buffer in self.rings or buffer in self.doubled or buffer in self.originals
                if not held and not buffer.is_read_only:
                    self.allocator.release(buffer)
        return tuple(block)

    def _statements(self, step: Step) -> list[Statement]:
        assert not isinstance(step, Fresh | Move)
        match step:
            case Nest():
                return self._with_tables(self.tasks[step])
            case Read():
                return self._read(step)
            case HostCall():
                return [Host(step.computation, self._slots(step.inputs), self._slots(step.outputs))]
            case Choice():
                return [Branch(step.index, tuple(map(self._block, step.cases)))]
            case Loop():
                return self._loop(step)
        return [step]

    def _read(self, read: Read) -> list[Statement]:
        source = Stream(self.allocator.regions[read.buffer], read.offset)
        if source.region.entry is None:
            return [Fetch(read.variable, source, read.bytes)]
        width = self.design.scratchpad.width
        word = Stream(Region(read.buffer.name, self.allocator.banks[0].lend(width, self.allocator.now), width))
        return [Copy(source, word, read.bytes, (), read.buffer.name), Fetch(read.variable, word, read.bytes)]

    def _loop(self, loop: Loop) -> list[Statement]:
        allocator, before = self.allocator, list[Statement]()
        cached: list[Buffer] = []
        for buffer in self._reread(loop):
            allocator.acquire(buffer)
            region = allocator.regions[buffer]
            if region.entry is not None and (copy := allocator.take_on_chip(buffer)):
                before.append(Copy(Stream(region), Stream(copy), buffer.bytes, (), buffer.name))
                self.originals[buffer], allocator.regions[buffer] = region, copy
                cached.append(buffer)
            elif region.entry is not None:
                self.wants_memory = True
        inside = [step for step, _ in walk((loop,))][1:]
        tight = sum(isinstance(step, Nest) for step in inside) <= _TIGHT_LOOP
        outer, self.preamble = self.preamble, before if tight else None
        doubles = self._double_buffers(loop)
        before += zero_halves(list(doubles.values()))
        test, body = self._block(loop.test), (*self._block(loop.body), *map(Flip, doubles.values()))
        self.preamble = outer
        for buffer in doubles:
            allocator.release(buffer)
            self.doubled.remove(buffer)
        for buffer in cached:
            allocator.release(buffer)
            allocator.regions[buffer] = self.originals.pop(buffer)
        return [*before, While(test, loop.condition, body, loop.trips)]

    def _double_buffers(self, loop: Loop) -> dict[Buffer, Region]:
        """Gives two regions to what each trip loads or stores, so that one trip's transfers overlap another's work."""
        allocator, doubles = self.allocator, {}
        local = dict.fromkeys(buffer for step in loop.body for buffer in self.born.get(id(step), ()))
        moves = (step for step in loop.body if isinstance(step, Nest) and only_moves(step))
        for ends in [(*buffers_read(move), *buffers_written(move)) for move in moves]:
            for buffer, other in (ends, ends[::-1]):
                external = other.role or (other in allocator.regions and allocator.regions[other].entry is not None)
                unplaced = buffer in local and not buffer.role and buffer not in allocator.regions
                if external and unplaced and len(self.doubled) < _MOST_DOUBLED:
                    # A load keeps its bank's port to itself, and so holds up the smallest write. A store gives way.
                    for neighbour in local:
                        size = buffer.bytes if other is ends[0] else min(buffer.bytes, neighbour.bytes)
                        allocator.conflicts.add(buffer, neighbour, loop.likely_trips * size / self.design.bus.width)
                    if region := allocator.take_on_chip(buffer, double=True):
                        doubles[buffer] = allocator.regions[buffer] = region
                        self.doubled.add(buffer)
                    self.wants_memory |= not region
        return doubles

    def _reread(self, loop: Loop) -> list[Buffer]:
        """What a loop only reads, and reads so much of that it is best kept on the chip, the most read first."""
        traffic: Counter[Buffer] = Counter()
        changing = set(self.rings)
        wait = self.design.bus.latency * self.design.bus.width
        for step, runs in walk((loop,)):
            changing.update(buffers_written(step))
            if isinstance(step, Read):
                traffic[step.buffer] += runs * 2 * wait
            elif isinstance(step, Nest):
                for access in (*step.factors, *step.operands):
                    traffic[access.buffer] += runs * (min(step.bytes_through(access), access.buffer.bytes) + 64)
        worth = [buffer for buffer, moved in traffic.items() if buffer not in changing and moved > 2 * buffer.bytes]
        return sorted(worth, key=lambda buffer: -traffic[buffer] / max(buffer.bytes, 1))

    def _streamed_bank(self, nest: Nest) -> int | None:
        """The bank that the engine streams from while a kernel, which it need not wait for, runs this nest."""
        following = self.next_product[nest]
        if nest.product or not following or following.lhs.buffer in buffers_written(nest):
            return None
        region = self.allocator.regions.get(following.lhs.buffer)
        return region.start // self.design.scratchpad.bank_bytes if region and region.entry is None else None

    def _lead(self) -> int:
        """How long the next nest's prefetches may take."""
        if self.preamble is not None or self.allocator.now < _LEAST_LEAD:
            return 0
        return self._rounded(self.bus_free)

    def _trail(self, nest: Nest) -> int:
        """For how long the next nest could use the bus ahead of time, if it is the bus that this will wait for."""
        if not (task := self.following.get(nest)) or self.preamble is not None:
            return 0
        machine, lanes = Machine.of(self.design), self.options.kernels.lanes[task.variant]
        work = Work.with_transfers(task.nest, lambda access: not access.buffer.is_read_only)
        loading = machine.stream_cycles(work.loaded)
        return self._rounded(loading) if loading > work.activity(machine, lanes, 1).cycles else 0

    def _rounded(self, cycles: float) -> int:
        """A time for prefetches, rounded down so that equal nests meet equal conditions, to at most half a bank's."""
        most = self.design.scratchpad.bank_bytes // 2 // self.design.bus.width
        return min(1 << int(max(cycles, _LEAST_LEAD)).bit_length() - 1, most)

    def _operand(self, nest: Nest, access: Access, lane: int | None, *, written: bool) -> Operand:
        region, bus = self.allocator.regions[access.buffer], self.design.bus
        if region.entry is not None and self.reads[access.buffer] == 1 and reads_once_each(nest, access):
            return Operand(with_whole_vectors(nest, access, lane), lane, region, written, packable=True)
        hole = _LEAST_HOLE if region.entry is None else max(_LEAST_HOLE, bus.gap * bus.bytes)
        return Operand(access, lane, region, written, 0 if written else hole)

    def _with_tables(self, task: Task) -> list[Statement]:
        """A nest's statements, between the copies of those of its tables that lie in external memory."""
        allocator, nest = self.allocator, task.nest
        far = {t.buffer: region for t in nest.tables if (region := allocator.regions[t.buffer]).entry is not None}
        loads, stores = list[Statement](), list[Statement]()
        for buffer, region in far.items():
            if not (copy := allocator.take_table(buffer)):
                raise NoRoom(f"the table of {nest.label} does not fit so small a scratchpad; raise scratchpad_bytes")
            allocator.regions[buffer] = copy
            loads.append(Copy(Stream(region), Stream(copy), buffer.bytes, (), nest.label))
            if buffer in buffers_written(nest):
                stores.append(Copy(Stream(copy), Stream(region), buffer.bytes, (), nest.label))
        body = self._nest(task)
        for buffer, region in far.items():
            allocator.release(buffer)
            allocator.regions[buffer] = region
        return [*loads, *body, *stores]

    def _nest(self, task: Task) -> list[Statement]:
        nest, options, regions = task.nest, self.options, self.allocator.regions
        if nest.operands and (
            copy := direct_copy(nest, regions[nest.operands[0].buffer], regions[nest.outputs[0].buffer])
        ):
            return [copy]
        width, engine = options.kernels.lanes[task.variant], self.design.engine
        nest = nest if width > 1 or nest.product else replace(nest, lane=None)
        widths = [width] * len(nest.accesses)
        if nest.product and engine:
            widths[:2] = engine.columns if nest.depthwise else engine.rows, engine.columns
        lanes = [loop if width > 1 else None for loop, width in zip(nest.vector_loops, widths, strict=True)]
        written = len(nest.accesses) - len(nest.outputs)
        pairs = enumerate(zip(nest.accesses, lanes, strict=True))
        operands = [self._operand(nest, access, loop, written=number >= written) for number, (access, loop) in pairs]
        kernel, repeated = options.kernels[task.variant], self.preamble is not None
        problem = Problem(nest, kernel, tuple(operands), self.design, repeated, self._lead(), self._trail(task.nest))
        # Rounded, so that equal nests meet equal conditions and the search is done once.
        unit = self.design.scratchpad.bank_bytes // 16
        room = [bank.room // unit * unit for bank in self.allocator.banks]
        tiling = options.search.tiling(
            problem, room, options.mover, hot=_iterations(task) >= _HOT_SHARE * self.iterations
        )
        self.wants_memory |= bool(tiling.order)
        for number, operand in enumerate(operands):
            if operand.packable:
                self.allocator.rearrange(operand.access.buffer, packed_layout(problem, tiling, number))
        banks, now = self.allocator.banks, self.allocator.now
        tiling = rebanked(
            tiling,
            Banks.of(problem, room),
            lambda bank, size: now - banks[bank].longest_free(size)[0],
            self._streamed_bank(task.nest),
        )
        self.allocator.now += round(tiling.cycles)
        loads = [t for n, t in tiling.transfers.items() if t.total.bursts and not operands[n].written]
        free = self.bus_free + tiling.cycles - sum(t.total.cycles for t in tiling.transfers.values())
        self.bus_free = 0 if any(t.depth for t in loads) else max(free, 0)
        tiles = tile_regions(problem, tiling, lambda bank, size: banks[bank].lend(size, self.allocator.now))
        setup = zero_halves(list(tiles.values()))
        if self.preamble is not None:
            self.preamble += setup
            setup = []
        return setup + emit(problem, tiling, tiles, options.mover)
