"""A program: the data that tells a design what to do.

A program means its sequential execution. The core overlaps the commands of its four queues, and `Wait`
statements are what keeps that from showing. Loops of a command are listed innermost first, every count is
at least 1, and addresses and strides are in bytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from functools import cached_property

import numpy as np

from hlocc.ir.hlo.module import Computation
from hlocc.ir.hlo.packing import packed_bytes
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import Array, type_of

from .design import Kernel
from .scalars import Scalar, Variable


class Queue(IntEnum):
    LOAD = 0
    ENGINE = 1
    KERNEL = 2
    STORE = 3


@dataclass(frozen=True, eq=False)
class Region:
    """Bytes of the scratchpad, within one bank, or of the external buffer at `entry` in the table.

    A region with a `half` is two buffers of `size` bytes: that variable holds 0 or `size`, whichever is in use.
    """

    name: str
    start: int
    size: int
    entry: int | None = None
    half: Variable | None = None

    @property
    def end(self) -> int:
        return self.start + self.size * (2 if self.half else 1)

    def overlaps(self, other: "Region") -> bool:
        return self.entry == other.entry and self.start < other.end and other.start < self.end


@dataclass(frozen=True, eq=False)
class SteppingRegion(Region):
    """An external buffer `shift` places further on in the table, as the weights of a later layer are."""

    shift: Scalar = 0


@dataclass(frozen=True)
class Affine:
    """base + Σ stride · counter, with one stride for each loop of its command."""

    base: Scalar
    strides: tuple[int, ...] = ()


@dataclass(frozen=True)
class Stream:
    """A walk through a region. Each lane is one element, and `skew` more bytes, after the one before it.

    `skew` is 0, or the scratchpad's width times a power of two. Only lanes in use stay inside the region.
    """

    region: Region
    offset: Scalar = 0
    strides: tuple[int, ...] = ()
    skew: int = 0

    @cached_property
    def address(self) -> Scalar:
        return self.region.start + (self.region.half or 0) + self.offset


@dataclass(frozen=True)
class IndexedStream:
    """A stream through a table, moved at each step by `pitch` bytes times the s32 that `indices` reads.

    An index is clamped between 0 and `limit`. A kernel that scatters drops the update of one that is out of that range,
    and sees its own earlier updates. Its steps then read either the same elements or none in common.
    """

    table: Stream
    indices: Stream
    pitch: int
    limit: int


@dataclass(frozen=True)
class Copy:
    """Moves `row_bytes` consecutive bytes for each iteration, between the two memories."""

    source: Stream
    destination: Stream
    row_bytes: Scalar
    counts: tuple[Scalar, ...] = ()
    label: str = ""

    @property
    def queue(self) -> Queue:
        return Queue.LOAD if self.destination.region.entry is None else Queue.STORE


@dataclass(frozen=True)
class Accumulation:
    """How a command sums. Loops `held` up to `held + reduced` are the ones summed over.

    The loops inside them take turns among the accumulators, which hides the adder's latency. `slot` is the
    number of the accumulator in use. Sums start afresh only if `first` is 1, and are given out only if
    `last` is 1, so one sum may span several commands.
    """

    held: int
    reduced: int
    slot: Affine
    first: Scalar = 1
    last: Scalar = 1


@dataclass(frozen=True)
class Launch:
    """Runs a kernel once for each iteration. The lanes in use are the first `remaining`: none, some or all.

    `inputs` has a `Stream` or an `IndexedStream` for each input from the scratchpad, an `Affine` for an index, a
    scalar for a register, and None for the engine. A kernel that is an epilogue takes one row of sums for each pass
    through loop 0, which steps through that row `lanes` at a time and may stop short of its end.
    A reduction writes its outputs at the last step of each sum: a single element if it joins the lanes.
    `label` is the name of the HLO instruction that the work is for.
    """

    kernel: Kernel
    counts: tuple[Scalar, ...]
    remaining: Affine
    inputs: tuple[Stream | IndexedStream | Affine | Scalar | None, ...]
    outputs: tuple[Stream, ...]
    accumulation: Accumulation | None = None
    label: str = ""

    @property
    def queue(self) -> Queue:
        return Queue.KERNEL


@dataclass(frozen=True)
class Guard:
    """A test for padding: the engine's input is its `fill` unless 0 ≤ position < size. Both fit 18 signed bits.

    The first guard of a contraction may be `per_lane`. Each element of the input then adds its number to the position.
    """

    position: Affine
    size: int
    per_lane: bool = False


@dataclass(frozen=True)
class Contract:
    """Runs the engine. At each step, sums[slot][n] += Σₖ input[k] · weights[k][n], for k < `remaining`.

    Row k of the weights is `row_stride` bytes after row k − 1. The weights and `remaining` stand still
    during the held loops.

    With `taps`, it is depthwise: sums[slot][n] += Σₖ inputₖ[n] · weights[k][n], where k is also under the engine's
    taps. A step of loop 0, which is then held, moves the input and the guards by `stride` positions, and inputₖ lies
    k positions back. The engine keeps the last `taps` inputs, so it reads each position once.

    The last step of a sum queues it for the kernel unit; a program issues the epilogue that takes those
    rows before its next contraction. All columns are computed: those past the data hold rubbish.
    """

    counts: tuple[Scalar, ...]
    remaining: Affine
    input: Stream
    weights: Stream
    row_stride: int
    accumulation: Accumulation
    guards: tuple[Guard, ...] = ()
    taps: int = 0
    label: str = ""
    fill: int = 0  # the bits of an input that a guard excludes
    stride: int = 1

    @property
    def queue(self) -> Queue:
        return Queue.ENGINE

    @cached_property
    def by_position(self) -> "Contract":
        """The form that the hardware runs, in which loop 0 has a step for each position that is read.

        Only those that complete a window add to a sum and move the slot.
        """
        if self.taps <= 1 and self.stride == 1:
            return self

        def refined(base: Scalar, strides: tuple[int, ...]) -> tuple[Scalar, tuple[int, ...]]:
            step = strides[0] // self.stride
            return base - (self.taps - 1) * step, (step, *strides[1:])

        offset, strides = refined(self.input.offset, self.input.strides)
        guards = (replace(g, position=Affine(*refined(g.position.base, g.position.strides))) for g in self.guards)
        counts = ((self.counts[0] - 1) * self.stride + self.taps, *self.counts[1:])
        stream = replace(self.input, offset=offset, strides=strides)
        return replace(self, counts=counts, input=stream, guards=tuple(guards))


Command = Copy | Launch | Contract

MAX_UNFINISHED = 127
"""A queue never has more commands than this issued and unfinished."""


@dataclass(frozen=True)
class Wait:
    """The later commands of `queue` start only when at most `unfinished` of the commands that `on` has
    been given so far are left. With no `queue`, it is the sequencer that waits.

    Commands of one queue take effect in order, and need no wait between them.
    """

    queue: Queue | None
    on: Queue
    unfinished: int = 0


@dataclass(frozen=True)
class Flip:
    """Turns to the other half of a double buffer: `region.half ^= region.size`."""

    region: Region


@dataclass(frozen=True)
class Assign:
    variable: Variable
    value: Scalar


@dataclass(frozen=True)
class Fetch:
    """Reads an s32 from the scratchpad or, if `bytes` is 1, an unsigned byte."""

    variable: Variable
    source: Stream
    bytes: int = 4


@dataclass(frozen=True)
class Repeat:
    """Runs `body` with `counter` at 0, 1, … `count` − 1. The count is at least 1."""

    counter: Variable
    count: int
    body: "Block"


ASSUMED_TRIPS = 16
"""How often a loop is taken to run when that depends on data."""


@dataclass(frozen=True)
class While:
    """Runs `test`, leaves if `condition` is 0, runs `body`, and starts over. `trips` is for estimates."""

    test: "Block"
    condition: Scalar
    body: "Block"
    trips: int | None = None


@dataclass(frozen=True)
class Branch:
    """Runs `cases[index]`, or the last case if there is no such one."""

    index: Scalar
    cases: tuple["Block", ...]


@dataclass(frozen=True)
class Check:
    """Stops the core with a fault, which the runtime reports as `message`, if `condition` is 0."""

    condition: Scalar
    message: str


Layout = tuple[tuple[int, int], ...]
"""An order of an array's elements: nested loops, the outermost first, each a count and a stride in row-major bytes."""


def in_order(array: Array, layout: Layout) -> Array:
    """A view of a row-major array, whose own row-major order is the layout's."""
    counts, strides = ([axis[part] for axis in layout] for part in (0, 1))
    return np.ndarray(counts, array.dtype, array.reshape(-1).view(np.uint8), strides=strides) if layout else array


@dataclass(frozen=True)
class Slot:
    """An array in external memory, as the host sees it: row-major, padded to the bounds of its shape.

    If it has dynamic dimensions, the size of every dimension follows as an s32, at `sizes_offset(shape)`.
    A constant may be stored in another `layout`, which is the order of its use.
    If it is `packed`, its elements share bytes, and a layout is an order of those bytes.
    """

    entry: int
    offset: int
    shape: ArrayShape
    layout: Layout = ()
    packed: bool = False

    @property
    def bytes(self) -> int:
        """What the elements take, without the sizes."""
        return packed_bytes(self.shape) if self.packed else self.shape.bytes


def sizes_offset(shape: ArrayShape) -> int:
    return -(-shape.bytes // 4) * 4


def stored_bytes(shape: ArrayShape, *, packed: bool = False) -> int:
    if packed:
        return packed_bytes(shape)
    return sizes_offset(shape) + 4 * shape.rank if shape.dynamic else shape.bytes


@dataclass(frozen=True, eq=False)
class Host:
    """Lets all commands finish, and has the host run a computation on the leaves in these slots."""

    computation: Computation
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]


class Channel(IntEnum):
    INFEED = 0
    OUTFEED = 1
    HOST = 2  # serves `Host` statements


@dataclass(frozen=True)
class Acquire:
    """Waits for the host to give a credit for a feed's next slot: one with an item in it, or an empty one to fill."""

    channel: Channel
    form: int = 0


@dataclass(frozen=True)
class Release:
    """Lets all commands finish, and hands the slot that was acquired back to the host."""

    channel: Channel
    form: int = 0


@dataclass(frozen=True)
class Feed:
    """A ring of `depth` slots. Item n of a launch is `n % depth · item_bytes` after its slots' offsets.

    `forms` has the slots of each shape of item that the program takes or gives. With several, the ring has
    one slot, and the host learns the form from the `Acquire` of an infeed or the `Release` of an outfeed.
    """

    channel: Channel
    depth: int
    item_bytes: int
    forms: tuple[tuple[Slot, ...], ...]


Statement = Command | Wait | Flip | Assign | Fetch | Repeat | While | Branch | Check | Host | Acquire | Release
Block = tuple[Statement, ...]


class Role(Enum):
    ARGUMENT = "argument"
    RESULT = "result"
    CONSTANTS = "constants"
    WORKSPACE = "workspace"  # of one launch; its first contents do not matter


@dataclass(frozen=True)
class Entry:
    """An external buffer. It starts at a multiple of 64 bytes and of the bus's width, and may be empty.

    Offsets have 31 bits, so large constants take several entries. Each starts at its `offset` among them.
    """

    name: str
    role: Role
    bytes: int
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Constants:
    """Arrays, each with its offset and its layout. Only the program that the search chooses needs them as bytes."""

    size: int
    arrays: tuple[tuple[int, Array, Layout], ...]

    def __bytes__(self) -> bytes:
        """The upper bits of a narrow element that is not packed are zero."""
        image = np.zeros(self.size, np.uint8)
        for start, array, layout in self.arrays:
            ordered = np.ascontiguousarray(in_order(np.ascontiguousarray(array), layout)).reshape(-1).view(np.uint8)
            mask = (1 << min(type_of(array.dtype).bits, 8)) - 1
            np.bitwise_and(ordered, mask, out=image[start : start + array.nbytes])
        return image.tobytes()


@dataclass(frozen=True, eq=False)
class Program:
    """Each argument and result has an entry to itself, and no two entries overlap. But an argument that is
    updated in place lies in the entry of its result.

    `constants` is the content of the entries with that role, and `named_constants` says where in them the
    module's own constants lie. The host runs `before` ahead of the launch and `after` once it is done; if
    `body` is empty, no core is started.
    """

    body: Block
    entries: tuple[Entry, ...]
    arguments: tuple[Slot, ...]
    results: tuple[Slot, ...]
    constants: Constants | bytes = b""
    named_constants: tuple[tuple[str, Slot], ...] = ()
    feeds: tuple[Feed, ...] = ()
    before: tuple[Host, ...] = ()
    after: tuple[Host, ...] = ()
    wants_memory: bool = False  # a larger scratchpad would change the program


def blocks(statement: Statement) -> tuple[Block, ...]:
    """The blocks directly inside a statement."""
    match statement:
        case Repeat():
            return (statement.body,)
        case While():
            return (statement.test, statement.body)
        case Branch():
            return statement.cases
    return ()


def statements(block: Block) -> Iterator[Statement]:
    """Every statement of a block, nested ones too, in the order of the text."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def is_open_ended(block: Block) -> bool:
    """Whether it has a loop whose length depends on data."""
    return any(isinstance(statement, While) and statement.trips is None for statement in statements(block))


def reads(statement: Command | Fetch) -> list[Stream]:
    match statement:
        case Launch():
            parts = ((p.indices, p.table) if isinstance(p, IndexedStream) else (p,) for p in statement.inputs)
            return [stream for part in parts for stream in part if isinstance(stream, Stream)]
        case Contract():
            return [statement.input, statement.weights]
    return [statement.source]


def writes(statement: Command | Fetch) -> list[Stream]:
    match statement:
        case Launch():
            return list(statement.outputs)
        case Copy():
            return [statement.destination]
    return []
