"""The entries of the opcode table, and what is passed to an opcode's shape rule and to its evaluation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, cast

from hlocc.ir.hlo.module import Attributes, Computation, Instruction
from hlocc.ir.hlo.shapes import ArrayShape, Shape, TupleShape
from hlocc.ir.hlo.types import Array, ElementType
from hlocc.support.errors import Error
from hlocc.support.wording import counted

Value: TypeAlias = "Array | tuple[Value, ...] | None"
"""An array at its real size, a tuple of values, or None for a token."""


class ShapeError(Error):
    """What is wrong with an instruction, worded to follow its name."""


def require(condition: object, cause: str) -> None:
    if not condition:
        raise ShapeError(cause)


@dataclass(frozen=True, slots=True)
class OpSignature:
    """The input of a shape rule. `stated` is the result shape that the instruction claims, if any."""

    operands: Sequence[Shape]
    attrs: Attributes
    stated: Shape | None = None

    def array(self, index: int = 0) -> ArrayShape:
        shape = self.operands[index]
        if not isinstance(shape, ArrayShape):
            raise ShapeError(f"needs an array as operand {index}, not {shape}")
        return shape

    @property
    def arrays(self) -> list[ArrayShape]:
        return [self.array(index) for index in range(len(self.operands))]

    @property
    def declared(self) -> Shape:
        if self.stated is None:
            raise ShapeError("needs its result shape to be given")
        return self.stated

    @property
    def declared_array(self) -> ArrayShape:
        shape = self.declared
        if not isinstance(shape, ArrayShape):
            raise ShapeError(f"gives an array, not {shape}")
        return shape


class Context(Protocol):
    """What the evaluation of an opcode may ask of the interpreter."""

    def call(self, computation: Computation, values: Sequence[Value]) -> Value: ...

    def apply(self, computation: Computation, arrays: Sequence[Array]) -> list[Array]:
        """Applies a computation on scalars to each position of the arrays."""

    def count_step(self, loop: Instruction, before: Value, after: Value) -> None:
        """Counts a loop's iteration, given its states. Refuses a loop that shows no sign of ending."""

    def take(self, infeed: Instruction) -> Sequence[Array]: ...

    def give(self, leaves: Sequence[Array]) -> None: ...

    def advance_rng(self, delta: int) -> int:
        """Adds to the device's random state, and returns what it was."""


@dataclass(slots=True)
class Step:
    """The input of an opcode's evaluation: one instruction, with the values of its operands."""

    instruction: Instruction
    values: Sequence[Value]
    context: Context

    @property
    def attrs(self) -> Attributes:
        return self.instruction.attrs

    @property
    def arrays(self) -> Sequence[Array]:
        """The operands of an opcode that takes only arrays."""
        return cast(Sequence[Array], self.values)

    @property
    def result(self) -> ArrayShape:
        return self.instruction.array


Rule = Callable[[OpSignature], Shape]
Meaning = Callable[[Step], Value]
Ties = Callable[[Attributes, Sequence[int]], Iterable[Sequence[tuple[int, int]]]]


@dataclass(frozen=True, slots=True)
class OpcodeSpec:
    """All that is known of an opcode.

    `arity` is None for any number of operands. `attributes` has the names that HLO text uses. Given the
    operands' ranks, `ties` lists the groups of (operand, axis) whose run-time sizes must agree.
    An `elementwise` opcode computes each element from the same position of its operands.
    """

    name: str
    arity: int | None
    rule: Rule
    meaning: Meaning
    attributes: tuple[str, ...] = ()
    ties: Ties | None = None
    elementwise: bool = False
    commutative: bool = False
    has_side_effect: bool = False


def declared(signature: OpSignature) -> Shape:
    """The rule of an opcode whose operands say nothing of its result."""
    return signature.declared


def first_shape(signature: OpSignature) -> Shape:
    return signature.operands[0]


def first_value(step: Step) -> Value:
    return step.values[0]


def all_axes_tied(_: Attributes, ranks: Sequence[int]) -> Iterable[Sequence[tuple[int, int]]]:
    """Ties each axis across the operands that are not scalars."""
    return ([(i, axis) for i, rank in enumerate(ranks) if rank > axis] for axis in range(max(ranks)))


class Dim(NamedTuple):
    """One dimension of a shape: its size, or its bound if it is dynamic."""

    size: int
    dynamic: bool = False

    def __str__(self) -> str:
        return f"<={self.size}" if self.dynamic else str(self.size)


def dims_of(shape: ArrayShape) -> list[Dim]:
    return [Dim(size, axis in shape.dynamic) for axis, size in enumerate(shape.dims)]


def shaped(element: ElementType, dims: Sequence[Dim]) -> ArrayShape:
    dynamic = tuple(axis for axis, dim in enumerate(dims) if dim.dynamic)
    return ArrayShape(element, tuple(dim.size for dim in dims), dynamic)


def can_agree(a: Dim, b: Dim) -> bool:
    """Whether two dimensions can have the same size at run time."""
    return a.size == b.size or max(a, b).dynamic


def common_dim(a: Dim, b: Dim) -> Dim:
    return Dim(min(a.size, b.size), a.dynamic or b.dynamic)


def common_dims(shapes: Sequence[ArrayShape]) -> list[Dim]:
    """The dimensions of arrays that must all be of one size."""
    first = shapes[0]
    dims = dims_of(first)
    for shape in shapes[1:]:
        if shape.dims != first.dims or shape.dynamic != first.dynamic:
            others = dims_of(shape)
            agree = shape.rank == first.rank and all(map(can_agree, dims, others))
            require(agree, f"needs operands of the same dimensions, not {first} and {shape}")
            dims = list(map(common_dim, dims, others))
    return dims


def fits(shape: Shape, slot: Shape) -> bool:
    """Whether a value of `shape` may stand where `slot` is declared. A dynamic slot may be roomier."""
    if shape == slot:
        return True
    if isinstance(shape, TupleShape) and isinstance(slot, TupleShape):
        return len(shape.elements) == len(slot.elements) and all(map(fits, shape.elements, slot.elements))
    if isinstance(shape, ArrayShape) and isinstance(slot, ArrayShape):
        pairs = zip(dims_of(shape), dims_of(slot), strict=False)
        roomy = all(a.size == b.size or (a.dynamic and b.dynamic and a.size < b.size) for a, b in pairs)
        return shape.type is slot.type and shape.rank == slot.rank and roomy
    return False


def one_or_tuple(shapes: Sequence[Shape]) -> Shape:
    """The result of a variadic opcode, which is a tuple only for several inputs."""
    return shapes[0] if len(shapes) == 1 else TupleShape(tuple(shapes))


def value_or_tuple(values: Sequence[Value]) -> Value:
    return values[0] if len(values) == 1 else tuple(values)


def listed(numbers: Iterable[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def require_axes(axes: Sequence[int], rank: int, what: str = "dimensions") -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
        raise ShapeError(f"has {what} {listed(axes)}, which must be distinct and below the rank, {rank}")


def single_axis(signature: OpSignature, rank: int) -> int:
    axes = signature.attrs.dimensions
    require(len(axes) == 1, f"needs exactly one dimension, not {listed(axes)}")
    require(0 <= axes[0] < rank, f"names dimension {axes[0]} of an array of rank {rank}")
    return axes[0]


def callees(signature: OpSignature, count: int) -> tuple[Computation, ...]:
    called = signature.attrs.called
    require(len(called) == count, f"must name {counted(count, 'computation')}, not {len(called)}")
    return called


def require_call(callee: Computation, arguments: Sequence[Shape], result: Shape | None = None) -> Shape:
    """Checks that `callee` takes these arguments and gives `result`. Returns what it gives."""
    taken = tuple(parameter.shape for parameter in callee.parameters)
    if len(taken) != len(arguments) or not all(map(fits, arguments, taken)):
        given = TupleShape(tuple(arguments))
        raise ShapeError(f"passes {given} to {callee.name}, which takes {TupleShape(taken)}")
    if result is not None and not fits(callee.root.shape, result):
        raise ShapeError(f"needs {result} from {callee.name}, which gives {callee.root.shape}")
    return callee.root.shape


def attribute_text(attrs: Attributes, name: str) -> str | None:
    """The text of an attribute that has no field of its own."""
    return next((text for key, text in attrs.unknown if key == name), None)
