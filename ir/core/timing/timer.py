"""Times a program: when the sequencer issues each command, and when each queue finishes it."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import NamedTuple

from hlocc.ir.core.datapath import engine_datapath
from hlocc.ir.core.design import Design
from hlocc.ir.core.program import (
    ASSUMED_TRIPS,
    MAX_UNFINISHED,
    Acquire,
    Assign,
    Block,
    Branch,
    Command,
    Contract,
    Copy,
    Fetch,
    Host,
    IndexedStream,
    Launch,
    Program,
    Queue,
    Release,
    Repeat,
    Statement,
    Stream,
    Wait,
    While,
    reads,
)
from hlocc.ir.core.scalars import Scalar, Variable, evaluate
from hlocc.ir.core.units import replayed_streams

from . import machine
from .issue import Issue
from .machine import Machine
from .shared_bus import SharedBus

_MOST_SAMPLES = 6
_TALLEST_SAMPLED = 3
_RECENT_USES = 6


@dataclass(frozen=True)
class Timing:
    """A program's cycles, and those for which each HLO instruction keeps each queue busy, and each kernel is."""

    cycles: int
    by_label: dict[str, Counter[Queue]]
    by_kernel: Counter[str]
    full_steps: Mapping[str, float] = field(default_factory=dict)  # by label: a kernel's steps, if all lanes had work


def time_program(program: Program, design: Design) -> Timing:
    if not program.body:
        return Timing(0, {}, Counter())
    clock = _Clock(design)
    clock.run(program.body)
    clock.finish_all()
    return Timing(
        round(clock.now + machine.START_CYCLES + design.bus.latency),
        dict(clock.by_label),
        clock.by_kernel,
        clock.full_steps,
    )


def _height(statement: Statement) -> int:
    """How deep its `While`s nest."""
    match statement:
        case While():
            return 1 + max(map(_height, (*statement.test, *statement.body)), default=0)
        case Branch():
            return max((_height(inner) for case in statement.cases for inner in case), default=0)
    return 0


_Port = tuple[int, bool]
"""A bank, and whether it is written."""


class _Occupancy(NamedTuple):
    """The cycles that a command takes with the scratchpad to itself, and its accesses through each port.

    Those through a `bursty` port come back to back, with pauses between, and the command waits for each.
    """

    cycles: float
    ports: dict[_Port, float]
    bursty: frozenset[_Port] = frozenset()


@dataclass
class _End:
    """The latest of a command's uses. One that is kept from several ports waits for them all at once."""

    time: float


@dataclass
class _Use:
    """A command's time on a port. It is at work in the share `active` of it, and on the port in the share `density`."""

    queue: Queue
    start: float
    end: float
    density: float
    active: float
    command_end: _End
    is_bursty: bool = False

    def move(self, cycles: float) -> None:
        self.start += cycles
        self.end += cycles
        self.command_end.time = max(self.command_end.time, self.end)

    def give_way(self, other: "_Use", lost: float) -> None:
        self.move(lost)
        self.start = min(other.end, self.end - 1)

    def delay_by(self, other: "_Use") -> float:
        """A port serves the earlier queue first, and leaves the other what cycles remain, which may be none."""
        meeting, free = max(self.start, other.start), max(1 - other.density, 0)
        needed = self.density * other.density + self.active * free if self.is_bursty else self.density
        if meeting >= min(self.end, other.end) or needed <= free:
            return 0
        pace, left = free / needed, self.end - meeting
        behind = left - pace * (other.end - meeting)
        return max(other.end + behind * self.active - self.end, 0) if behind > 0 else left / pace - left


@dataclass
class _Unit:
    """`free` is when it can take a command, and `started` when it took the last. `queued` has the words and
    the start of each command that may still be in its queue."""

    free: float = 0
    started: float = 0
    finishes: list[float] = field(default_factory=list)
    queued: deque[tuple[int, float]] = field(default_factory=deque)
    words: int = 0

    def push(self, words: int, now: float) -> float:
        """When there is room for them."""
        self.words += words
        while self.queued and self.words > machine.QUEUE_WORDS + self.queued[0][0]:
            words, start = self.queued.popleft()
            self.words, now = self.words - words, max(now, start)
        return now

    def hold_up(self, cycles: float, since: float) -> None:
        self.free += cycles
        for number in range(len(self.finishes) - 1, -1, -1):
            if self.finishes[number] < since:
                break
            self.finishes[number] += cycles

    def repeat(self, commands: int, times: int, period: float) -> None:
        """As if the last `commands` ran `times` more."""
        last, delay = self.finishes[-commands:], times * period
        for again in range(max(times - MAX_UNFINISHED // commands, 1), times + 1):
            self.finishes += [time + again * period for time in last]
        self.free, self.started = self.free + delay, self.started + delay
        self.queued = deque((words, start + delay) for words, start in self.queued)


class _Mark(NamedTuple):
    """The end of a trip: the sequencer's time, and each unit's time and count of commands."""

    now: float
    units: list[tuple[float, int]]

    def since(self, earlier: "_Mark", *, fetches: bool) -> float:
        """By the slowest unit. A sequencer that `fetches` may be slower still."""
        pairs = zip(self.units, earlier.units, strict=True)
        spans = [free - then for (free, commands), (then, before) in pairs if commands > before]
        return max([*spans, self.now - earlier.now] if fetches or not spans else spans)


def _is_steady(marks: list[_Mark], trips: int, *, fetches: bool) -> bool:
    """Whether the last so many trips took as long as those before them, or it is no use waiting for that."""
    if len(marks) <= 2 * trips:
        return False
    paces = (marks[end].since(marks[end - trips], fetches=fetches) for end in (-1, -1 - trips))
    return len(marks) >= _MOST_SAMPLES * trips or math.isclose(*paces, rel_tol=0.03)


class _Clock:
    def __init__(self, design: Design) -> None:
        self.design, self.machine = design, Machine.of(design)
        self.now = 0.0
        self.values: dict[Variable, int] = defaultdict(int)
        self.units = {queue: _Unit() for queue in Queue}
        self.uses: dict[_Port, dict[Queue, deque[_Use]]] = defaultdict(
            lambda: defaultdict(lambda: deque(maxlen=_RECENT_USES))
        )
        self.issue, self.bus = Issue(), SharedBus(self.machine)
        self.by_label: dict[str, Counter[Queue]] = defaultdict(Counter)
        self.by_kernel: Counter[str] = Counter()
        self.full_steps: dict[str, float] = defaultdict(float)
        self.weight = 1
        self.array = design.engine and engine_datapath(design.engine, design.pipeline_mhz)
        # Of the last contraction: when it gives its first sums and its last, and how many come at once.
        self.sums = (0.0, 0.0)
        self.held = 1
        # When the engine's queue of sums has room for those of the next contraction.
        self.sums_room = 0.0

    def value(self, scalar: Scalar) -> int:
        return scalar if isinstance(scalar, int) else evaluate(scalar, self.values)

    def finish_all(self) -> None:
        self.now = max([self.now, *(unit.finishes[-1] for unit in self.units.values() if unit.finishes)])

    def run(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Command):
                self._command(statement)
            else:
                self.now += 1
                self._run(statement)

    def _run(self, statement: Statement) -> None:
        match statement:
            case Wait(waiter, on, unfinished) if unfinished < len(self.units[on].finishes):
                done = self.units[on].finishes[-1 - unfinished] + machine.WAKE_CYCLES
                if waiter is None:
                    self.now = max(self.now, done)
                else:
                    self.units[waiter].free = max(self.units[waiter].free, done)
            case Assign(variable, value):
                self.now += max(self.issue.scalar(value) - 1, 0)
                self.values[variable] = self.value(value)
                self.issue.forget()
            case Fetch():
                self.now += machine.FETCH_CYCLES
            case Branch(index, cases):
                chosen = chosen if 0 <= (chosen := self.value(index)) < len(cases) else len(cases) - 1
                falls_through = chosen == len(cases) - 1 and not any(cases[:-1])
                self.now += (0 if falls_through else machine.JUMP_CYCLES) + self.issue.scalar(index)
                self.run(cases[chosen])
            case While() if _height(statement) > _TALLEST_SAMPLED:
                self._tall_loop(statement)
            case Repeat() | While():
                self._loop(statement)
            case Host() | Acquire() | Release():
                self.finish_all()

    def _loop(self, loop: Repeat | While) -> None:
        """A long loop is timed by its first trips, until their pace is steady, and by its last."""
        trips = loop.count if isinstance(loop, Repeat) else ASSUMED_TRIPS if loop.trips is None else loop.trips
        nested, fetches = (any(isinstance(s, kind) for s in loop.body) for kind in (Repeat, Fetch))
        marks: list[_Mark] = []
        self.now += self.issue.enter(loop)
        trip = 0
        while trip < trips:
            # Double buffers may make an inner loop's trips long and short in turn.
            steady = _is_steady(marks, 1 if nested else 2, fetches=fetches)
            skipped = max(trips - trip - 2, 0) if steady else 0
            self.weight *= 1 + skipped
            self.issue.forget()
            if isinstance(loop, Repeat):
                self.values[loop.counter] = trip
            else:
                self.run(loop.test)
            self.run(loop.body)
            self.now += machine.JUMP_CYCLES + 2
            self.weight //= 1 + skipped
            marks.append(_Mark(self.now, [(unit.free, len(unit.finishes)) for unit in self.units.values()]))
            if skipped:
                self._skip(skipped, marks[-2].since(marks[-4], fetches=fetches) / 2, marks[-3])
            trip += 1 + skipped
        if isinstance(loop, While):
            self.run(loop.test)
            self.now += machine.JUMP_CYCLES

    def _tall_loop(self, loop: While) -> None:
        """Timed by one trip, since samples at each level of a nest would multiply."""
        trips = ASSUMED_TRIPS if loop.trips is None else max(loop.trips, 1)
        self.now += self.issue.enter(loop)
        self.finish_all()
        began = self.now
        self.issue.forget()
        self.weight *= trips
        self.run((*loop.test, *loop.body))
        self.weight //= trips
        self.finish_all()
        self.now += (trips - 1) * (self.now - began) + trips * (machine.JUMP_CYCLES + 2)

    def _skip(self, trips: int, period: float, mark: _Mark) -> None:
        """Moves on as if the two trips since the mark were repeated. They hold up what other queues still do."""
        looping: dict[Queue, float] = {}
        for (queue, unit), (free, before) in zip(self.units.items(), mark.units, strict=True):
            if commands := len(unit.finishes) - before:
                unit.repeat(-(-commands // 2), trips, period)
                looping[queue] = free
        delay = trips * period
        self.now += delay
        for queue, since in looping.items():
            self.bus.postpone(queue, since, delay)
        self.sums, self.sums_room = (self.sums[0] + delay, self.sums[1] + delay), self.sums_room + delay
        for users in self.uses.values():
            others = [use for queue, uses in users.items() if queue not in looping for use in uses]
            for queue, since in looping.items():
                if delay and (recent := [use for use in users.get(queue, ()) if use.end > since]):
                    density = sum(use.density * (use.end - use.start) for use in recent) / (2 * period)
                    start = recent[-1].end
                    self._meet(_Use(queue, start, start + delay, min(density, 1), 1, _End(start + delay)), others)
                    for use in recent:
                        use.move(delay)

    def _command(self, command: Command) -> None:
        queue = command.queue
        unit, (words, cycles) = self.units[queue], self.issue.command(command)
        self.now = unit.push(words, self.now + cycles)
        start = unit.started = max(unit.free, self.now + machine.QUEUE_CYCLES, unit.started + words + 2)
        unit.queued.append((words, start))
        if isinstance(command, Copy):
            work, end, finish = self._copy(command, start)
        elif isinstance(command, Contract):
            work, end, finish = self._contract(command, start)
        else:
            work, end = self._launch(command, start)
            finish = end
            self.by_kernel[command.kernel.name] += round(work.cycles * self.weight)
        unit.free = end
        unit.finishes.append(finish)
        self.by_label[command.label][queue] += round(work.cycles * self.weight)

    def _sharing(self, work: _Occupancy, queue: Queue, start: float, span: float = 0) -> float:
        """The cycles that work takes beside the other queues' use of its ports. It may be spread over a span."""
        span = max(span, work.cycles)
        end = _End(start + span)
        for port, accesses in work.ports.items():
            use = _Use(queue, start, start + span, accesses / span, work.cycles / span, end, port in work.bursty)
            self._meet(use, chain.from_iterable(self.uses[port].values()))
            self.uses[port][queue].append(use)
        return end.time - start

    def _meet(self, use: _Use, others: Iterable[_Use]) -> None:
        """Delays it by the uses of earlier queues, and those of later queues by it."""
        for other in others:
            if other.end <= use.start:
                continue
            if other.queue < use.queue and (lost := use.delay_by(other)):
                use.give_way(other, lost)
            elif other.queue > use.queue and (lost := other.delay_by(use)):
                end = other.command_end.time
                if other.end + lost > end:
                    self._hold_up(other.queue, other.end + lost - end, end)
                other.give_way(use, lost)

    def _hold_up(self, queue: Queue, cycles: float, since: float) -> None:
        self.units[queue].hold_up(cycles, since)
        for users in self.uses.values():
            for use in users.get(queue, ()):
                if use.start >= since:
                    use.move(cycles)

    def _copy(self, copy: Copy, start: float) -> tuple[_Occupancy, float, float]:
        """Its work, when its unit can take the next, and when it has finished."""
        queue, loads = copy.queue, copy.queue is Queue.LOAD
        outside, inside = (copy.source, copy.destination) if loads else (copy.destination, copy.source)
        alignment = math.gcd(self.value(outside.offset), outside.region.start, *outside.strides)
        rows = max(math.prod(map(self.value, copy.counts)), 1)
        traffic = self.machine.copy(rows, self.value(copy.row_bytes), alignment)
        work = _Occupancy(traffic.cycles, {(self._bank(inside), loads): traffic.beats})
        # A load's data come when its address has been to the memory and back.
        data = start + self.design.bus.latency * loads
        cycles = self._sharing(work, queue, data)
        if self.design.bus.shared:
            cycles = self.bus.reserve(queue, data, cycles, traffic.bursts) - data
        return (
            work,
            start + cycles,
            start + cycles + (self.machine.load_latency if loads else self.machine.store_latency),
        )

    def _contract(self, contract: Contract, start: float) -> tuple[_Occupancy, float, float]:
        """Also when the engine can take the next, and when this one has finished."""
        engine, array, sums = self.design.engine, self.array, contract.accumulation
        assert engine and array
        counts = [self.value(count) for count in contract.by_position.counts]
        steps, turns = math.prod(counts[: sums.held]), math.prod(counts[sums.held :])
        self.held = math.prod(map(self.value, contract.counts[: sums.held]))
        rows = min(contract.taps or engine.rows, self.value(contract.remaining.base))
        ports: dict[_Port, float] = defaultdict(float)
        ports[self._bank(contract.input), False] += turns * steps
        ports[self._bank(contract.weights), False] += turns * rows
        work = _Occupancy(max(turns * max(steps, self.machine.engine_turn(rows)), *ports.values()), ports)
        cycles = self._sharing(work, Queue.ENGINE, start)
        lead = cycles / turns * (math.prod(counts[sums.held : sums.held + sums.reduced]) - 1)
        if self.value(sums.last):
            start = max(start, self.sums_room - cycles)
        first_step = start + machine.CONTRACT_CYCLES + rows
        end = first_step + cycles - max(cycles / turns - steps, 0)
        self.sums = (first_step + lead + array.latency + machine.SUM_CYCLES, end + array.latency + machine.SUM_CYCLES)
        return work, start + cycles, end

    def _launch(self, launch: Launch, start: float) -> tuple[_Occupancy, float]:
        """Also when it ends."""
        counts = [self.value(count) for count in launch.counts]
        results, fixed = math.prod(counts), self.machine.launch_cycles(launch.kernel)
        cycles = float(results)
        vectors = math.prod(n for n, stride in zip(counts, launch.remaining.strides, strict=False) if stride)
        filled = min(self.value(launch.remaining.base) / (vectors * launch.kernel.lanes), 1)
        self.full_steps[launch.label] += results * filled * self.weight
        if (sums := launch.accumulation) and sums.reduced:
            cycles *= max(1.0, self.machine.period(launch.kernel) / math.prod(counts[: sums.held]))
            if not (launch.kernel.reduction and launch.kernel.reduction.scans):
                results //= math.prod(counts[sums.held : sums.held + sums.reduced])
        ports: dict[_Port, float] = defaultdict(float)
        bursty = set()
        tables = [port.table for port in launch.inputs if isinstance(port, IndexedStream)]
        for stream, kept in zip_longest(reads(launch), replayed_streams(launch.kernel, self.design)):
            row = len(counts) if stream in tables else 1 if kept else 0  # the loops in which every step reads
            moving = (n for n, stride in enumerate(stream.strides) if n >= row and stride and counts[n] > 1)
            ports[self._bank(stream), False] += math.prod(counts[:row] + counts[next(moving, len(counts)) :])
            bursty |= {(self._bank(stream), False)} if row == 1 < counts[0] else set()
        for stream in launch.outputs:
            ports[self._bank(stream), True] += results
        work = _Occupancy(max(cycles, *ports.values(), 1), ports, frozenset(bursty))
        if not any(port is None for port in launch.inputs):
            fixed -= 0 if reads(launch) else machine.READ_CYCLES
            return _Occupancy(work.cycles + fixed, ports), start + self._sharing(work, Queue.KERNEL, start) + fixed

        # The engine's last sums come a row a cycle, and the kernel may take longer for each.
        assert self.design.engine
        rows, start = math.prod(counts[1:]), max(start, self.sums[0] - machine.READ_CYCLES)
        lag = (work.cycles / rows - 1) * self.held
        end = start + self._sharing(work, Queue.KERNEL, start, self.sums[1] - machine.READ_CYCLES + lag - start)
        # The engine cannot get further ahead than its queue of sums is long.
        depth, engine = self.design.engine.depth, self.units[Queue.ENGINE]
        engine.free = max(engine.free, end - work.cycles * depth / rows) if rows > depth else engine.free
        self.sums_room = end - work.cycles * (depth / rows - 1) if 2 * rows > depth else start
        self.sums_room = min(self.sums_room, end + min(rows, depth))
        return _Occupancy(work.cycles + fixed, ports), end + fixed

    def _bank(self, stream: Stream) -> int:
        return stream.region.start // self.design.scratchpad.bank_bytes
