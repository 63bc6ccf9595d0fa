"""The types of an instruction's attributes: literals, windows, dimension numbers and metadata."""

from dataclasses import dataclass

from .types import Array

Ints = tuple[int, ...]


class Literal:
    """A constant's value, in logical order. Equal when the bits are, so NaN equals NaN.

    A tuple constant holds a tuple of literals. `value` is None where the text said `{...}`: the data is
    lost, and such a literal equals only itself.
    """

    __slots__ = ("value",)

    def __init__(self, value: "Array | tuple[Literal, ...] | None") -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Literal) or self.value is None or other.value is None:
            return False
        a, b = self.value, other.value
        if isinstance(a, tuple) or isinstance(b, tuple):
            return isinstance(a, tuple) and isinstance(b, tuple) and a == b
        return a is b or (a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes())

    def __hash__(self) -> int:
        if self.value is None:
            return id(self)
        if isinstance(self.value, tuple):
            return hash(self.value)
        return hash((self.value.shape, self.value.flat[:16].tobytes()))


@dataclass(frozen=True, slots=True)
class WindowDim:
    size: int = 1
    stride: int = 1
    pad_low: int = 0
    pad_high: int = 0
    base_dilation: int = 1
    window_dilation: int = 1
    reversed: bool = False


@dataclass(frozen=True, slots=True)
class SliceDim:
    start: int
    limit: int
    stride: int = 1


@dataclass(frozen=True, slots=True)
class PadDim:
    low: int = 0
    high: int = 0
    interior: int = 0


@dataclass(frozen=True, slots=True)
class DotDims:
    lhs_contracting: Ints = ()
    rhs_contracting: Ints = ()
    lhs_batch: Ints = ()
    rhs_batch: Ints = ()


@dataclass(frozen=True, slots=True)
class ConvDims:
    input_batch: int
    input_feature: int
    input_spatial: Ints
    kernel_input: int
    kernel_output: int
    kernel_spatial: Ints
    output_batch: int
    output_feature: int
    output_spatial: Ints


@dataclass(frozen=True, slots=True)
class IndexDims:
    """The dimension numbers of a gather or a scatter, which mirror each other.

    `window` is offset_dims or update_window_dims, `collapsed` is collapsed_slice_dims or
    inserted_window_dims, and `index_map` is start_index_map or scatter_dims_to_operand_dims.
    """

    window: Ints = ()
    collapsed: Ints = ()
    index_map: Ints = ()
    index_vector_dim: int = 0
    operand_batching: Ints = ()
    indices_batching: Ints = ()


@dataclass(frozen=True, slots=True)
class Metadata:
    """Where in the framework an instruction came from. Stack frames are resolved to a file and line."""

    op_type: str = ""
    op_name: str = ""
    source_file: str = ""
    source_line: int = 0
