"""A plan: loop nests over whole arrays, in the order in which they run.

It stands between HLO and a Program. It knows neither the design nor where its buffers lie. Offsets and
strides are in bytes, with one stride for each loop of the nest; the order of those loops means nothing.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hlocc.ir.hlo.module import Computation
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import Array, ElementType

from .design import Reduction
from .program import ASSUMED_TRIPS, Acquire, Affine, Assign, Channel, Check, Release, Role
from .scalars import Scalar, Variable

Ints = tuple[int, ...]

_SPILLED_BYTES = 32_768
_ENOUGH_FOR_TILES = 57_344
"""Bytes in each bank."""


class Packed(NamedTuple):
    """A buffer in which elements of this type share bytes."""

    buffer: "Buffer"
    type: ElementType


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array's bytes. With a `role` it lies in external memory, and else may stay on the chip.

    One that has a `packed` form holds the same elements, each in a byte of its own.
    """

    name: str
    bytes: int
    role: Role | None = None
    data: Array | None = None  # of a constant
    packed: Packed | None = None

    @property
    def is_read_only(self) -> bool:
        return self.role in (Role.ARGUMENT, Role.CONSTANTS)

    def seems_external(self, scratchpad_bytes: int) -> bool:
        """Whether a buffer is likely to lie in external memory: a guess from the most that the scratchpad may have."""
        return self.role is not None or self.bytes > max(_SPILLED_BYTES, scratchpad_bytes // 16)


@dataclass(frozen=True)
class Bound:
    """An axis of `size` elements, `stride` bytes apart. Where `position` is outside it, an access reads its `fill`."""

    position: Affine
    size: int
    stride: int


@dataclass(frozen=True)
class Lookup:
    """The part of an address that comes from data, as in a Program's IndexedStream."""

    indices: "Access"
    pitch: int
    limit: int


@dataclass(frozen=True)
class Access:
    """The element at offset + Σ stride · counter, and as far along each bounded axis as its position says.

    With a `lookup` the buffer is a table, which is never tiled. An output with one is also the nest's first input.
    """

    buffer: Buffer
    type: ElementType
    offset: Scalar
    strides: Ints
    bounds: tuple[Bound, ...] = ()
    fill: int = 0
    lookup: Lookup | None = None

    def moves_with(self, loop: int) -> bool:
        if self.lookup and self.lookup.indices.strides[loop]:
            return True
        return bool(self.strides[loop]) or any(bound.position.strides[loop] for bound in self.bounds)

    def step(self, loop: int) -> int:
        """The bytes from one iteration of a loop to the next."""
        return self.strides[loop] + sum([bound.position.strides[loop] * bound.stride for bound in self.bounds])

    def needs_skew(self, loop: int | None) -> bool:
        """Whether the elements along a loop lie apart, so that they must be laid out anew to be taken at once."""
        return loop is not None and self.step(loop) != self.type.bytes


class Arithmetic(NamedTuple):
    """What a contraction multiplies, and what it sums in."""

    type: ElementType
    sum_type: ElementType


@dataclass(frozen=True)
class Product:
    """The sums, over the nest's reduced loops, that the engine makes. Only `lhs` may have bounds."""

    lhs: Access
    rhs: Access
    arithmetic: Arithmetic


Port = Access | Affine | None
"""What a nest's body takes: an element, an index or other scalar of the sequencer, or the product."""


@dataclass(frozen=True, eq=False)
class Nest:
    """A perfect loop nest around a scalar `body` and perhaps a `reduction`, which are as in a Kernel.

    `multiplies` says that the nest is a contraction that the engine does not take. Once it is vectorised, the loop
    `lane` runs along the kernel's lanes and the engine's columns, and `row` along the engine's rows. The product's
    `lhs` then streams through the engine, and its `rhs` is the weights. A depthwise one has a `row` only if its window
    moves through the rows as the loop `slide` goes on.
    """

    label: str
    extents: Ints
    reduced: frozenset[int]
    inputs: tuple[Port, ...]
    outputs: tuple[Access, ...]
    body: Computation
    ops: int = 0
    reduction: Reduction | None = None
    product: Product | None = None
    multiplies: bool = False
    lane: int | None = None
    row: int | None = None
    slide: int | None = None

    @property
    def operands(self) -> list[Access]:
        """What the body reads from memory. A table comes after its indices."""
        ports = (port for port in self.inputs if isinstance(port, Access))
        return [access for port in ports for access in ((port.lookup.indices, port) if port.lookup else (port,))]

    @property
    def tables(self) -> list[Access]:
        return [port for port in self.inputs if isinstance(port, Access) and port.lookup]

    @property
    def scatters(self) -> bool:
        return self.outputs[0].lookup is not None

    @property
    def factors(self) -> list[Access]:
        return [self.product.lhs, self.product.rhs] if self.product else []

    @property
    def accesses(self) -> list[Access]:
        return [*self.factors, *self.operands, *self.outputs]

    @property
    def depthwise(self) -> bool:
        return self.product is not None and self.lane is not None and self.product.lhs.moves_with(self.lane)

    @property
    def stride(self) -> int:
        """The positions by which a depthwise window slides at a time."""
        if not self.product or self.slide is None or self.row is None:
            return 1
        return -self.product.lhs.step(self.slide) // self.product.lhs.step(self.row)

    @property
    def vector_loops(self) -> list[int | None]:
        """For each of the accesses, the loop along which it takes several elements at once."""
        first = self.row if self.product and not self.depthwise else self.lane
        loops = ((access, self.lane if number else first) for number, access in enumerate(self.accesses))
        return [loop if loop is not None and access.moves_with(loop) else None for access, loop in loops]

    @property
    def skewed(self) -> list[tuple[Access, int | None]]:
        """The accesses whose vectors must be laid out anew, each with the loop along its vectors."""
        return [pair for pair in zip(self.accesses, self.vector_loops, strict=True) if pair[0].needs_skew(pair[1])]

    def can_hold(self, loop: int) -> bool:
        """Whether a loop may take turns among the accumulators, inside the reduced loops."""
        moves_weights = self.product is not None and (loop == self.lane or self.product.rhs.moves_with(loop))
        return loop not in self.reduced and not moves_weights

    def bytes_through(self, access: Access) -> int:
        """The bytes that an access moves, counting an element for each iteration of the loops that it moves with."""
        return access.type.bytes * math.prod(n for loop, n in enumerate(self.extents) if access.moves_with(loop))

    def with_accesses(self, change: Callable[[Access], Access]) -> "Nest":
        def changed(access: Access) -> Access:
            new, lookup = change(access), access.lookup
            return (
                replace(new, lookup=replace(lookup, indices=change(lookup.indices))) if lookup and new.lookup else new
            )

        product = self.product
        if product:
            product = replace(product, lhs=changed(product.lhs), rhs=changed(product.rhs))
        inputs = tuple(changed(port) if isinstance(port, Access) else port for port in self.inputs)
        return replace(self, inputs=inputs, outputs=tuple(map(changed, self.outputs)), product=product)


@dataclass(frozen=True, eq=False)
class Fresh:
    """A step which marks a buffer's contents as dead: the steps that follow fill it."""

    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Move:
    """Copies a whole value. If both ends can be one buffer, they are made so and the move goes."""

    source: Buffer
    destination: Buffer
    bytes: int
    label: str


@dataclass(frozen=True, eq=False)
class Read:
    """Hands the sequencer an s32, or a pred if `bytes` is 1."""

    variable: Variable
    buffer: Buffer
    offset: Scalar = 0
    bytes: int = 4


Placed = tuple[Buffer, int, ArrayShape]
"""An array that the host sees, at an offset in an external buffer."""


@dataclass(frozen=True, eq=False)
class HostCall:
    computation: Computation
    inputs: tuple[Placed, ...]
    outputs: tuple[Placed, ...]


@dataclass(frozen=True, eq=False)
class Loop:
    """A `while` loop, whose fields are those of a Program's While."""

    test: "Steps"
    condition: Scalar
    body: "Steps"
    trips: int | None = None

    @property
    def likely_trips(self) -> int:
        return ASSUMED_TRIPS if self.trips is None else self.trips


@dataclass(frozen=True, eq=False)
class Choice:
    """A conditional, whose fields are those of a Program's Branch."""

    index: Scalar
    cases: tuple["Steps", ...]


Step = Nest | Fresh | Move | Read | HostCall | Loop | Choice | Assign | Check | Acquire | Release
Steps = tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Ring:
    """A feed's buffer, as a Program's Feed. The host may use it at any time."""

    channel: Channel
    buffer: Buffer
    depth: int
    forms: tuple[tuple[Placed, ...], ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """A module as loop nests. `constants` are those that have a name of their own in the module.

    `donations` pairs each donated argument with the result that may take its place. If it does, they are one buffer.
    """

    steps: Steps
    arguments: tuple[Placed, ...]
    results: tuple[Placed, ...]
    constants: tuple[Placed, ...] = ()
    rings: tuple[Ring, ...] = ()
    donations: tuple[tuple[Buffer, Buffer], ...] = ()


def resident_bytes(bank_bytes: int) -> int:
    """How much of a bank whole buffers may fill. The rest is kept for tiles."""
    return bank_bytes - min(bank_bytes * 7 // 16, _ENOUGH_FOR_TILES)


def table_room(nests: Iterable[Nest], width: int) -> int:
    """How much of one bank is kept for the tables of a nest that lie in external memory. Each starts a row."""
    tables = ({table.buffer for table in nest.tables} for nest in nests)
    return max((sum(-(-buffer.bytes // width) * width for buffer in buffers) for buffers in tables), default=0)


def inner_steps(step: Step) -> tuple[Steps, ...]:
    if isinstance(step, Loop):
        return step.test, step.body
    return step.cases if isinstance(step, Choice) else ()


def walk(steps: Steps, runs: int = 1) -> Iterator[tuple[Step, int]]:
    """Every step, nested ones too, with about how often it runs."""
    for step in steps:
        yield step, runs
        for inner in inner_steps(step):
            yield from walk(inner, runs * step.likely_trips if isinstance(step, Loop) else runs)


def rewrite_steps(steps: Steps, rule: Callable[[Step], Sequence[Step]]) -> Steps:
    """Replaces every step by what `rule` gives for it, innermost first."""
    rewritten: list[Step] = []
    for step in steps:
        if isinstance(step, Loop):
            step = replace(step, test=rewrite_steps(step.test, rule), body=rewrite_steps(step.body, rule))
        elif isinstance(step, Choice):
            step = replace(step, cases=tuple(rewrite_steps(case, rule) for case in step.cases))
        rewritten += rule(step)
    return tuple(rewritten)


def buffers_read(step: Step) -> list[Buffer]:
    match step:
        case Nest():
            return [access.buffer for access in (*step.factors, *step.operands)]
        case Move():
            return [step.source]
        case Read():
            return [step.buffer]
        case HostCall():
            return [buffer for buffer, _, _ in step.inputs]
    return []


def buffers_written(step: Step) -> list[Buffer]:
    match step:
        case Nest():
            return [access.buffer for access in step.outputs]
        case Move():
            return [step.destination]
        case HostCall():
            return [buffer for buffer, _, _ in step.outputs]
    return []


def overtaken(step: Step, written: Buffer) -> set[Buffer]:
    """The buffers that a step may still have to read after it has begun to write one."""
    if not isinstance(step, Nest) or step.reduction or step.scatters:
        return set(buffers_read(step))
    output = next(access for access in step.outputs if access.buffer is written)
    in_step = (output.offset, output.strides, output.type.bytes)
    behind = [a for a in step.operands if a.lookup or (a.offset, a.strides, a.type.bytes) != in_step]
    return {access.buffer for access in (*behind, *step.factors)}


def with_buffers(step: Step, rename: Callable[[Buffer], Buffer]) -> Step:
    """The step on other buffers. Steps inside it are left alone."""

    def placed(arrays: tuple[Placed, ...]) -> tuple[Placed, ...]:
        return tuple((rename(buffer), offset, shape) for buffer, offset, shape in arrays)

    match step:
        case Nest():
            return step.with_accesses(lambda access: replace(access, buffer=rename(access.buffer)))
        case Move():
            return replace(step, source=rename(step.source), destination=rename(step.destination))
        case Fresh() | Read():
            return replace(step, buffer=rename(step.buffer))
        case HostCall():
            return replace(step, inputs=placed(step.inputs), outputs=placed(step.outputs))
    return step
