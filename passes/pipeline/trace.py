"""Turns a loop-free module into an element graph, and refuses what has no streaming form."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hlocc.ir.arith.operators import Operator
from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.attributes import PadDim, WindowDim
from hlocc.ir.hlo.building.axes import other_axes
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.ir.hlo.numbers import to_bits
from hlocc.ir.hlo.opcodes import has_side_effect
from hlocc.ir.hlo.ops.movement import pad
from hlocc.ir.hlo.ranges import Range, Ranges, has_range
from hlocc.ir.hlo.reducers import accumulating, plain_reducer
from hlocc.ir.hlo.shapes import ArrayShape, TupleShape, leaves
from hlocc.ir.hlo.types import S32, Array, Kind, type_of
from hlocc.ir.pipeline.graph import (
    NONE,
    ZERO,
    Access,
    Contraction,
    Graph,
    Map,
    Node,
    Reduction,
    compressed,
    full_range,
    numbered,
)
from hlocc.passes.hlo.desugar.core import ARITHMETIC, REARRANGING, is_elementwise
from hlocc.passes.hlo.place import obstacle
from hlocc.passes.hlo.support.device import reducer_identity
from hlocc.support.errors import Error
from hlocc.support.limits import Limit
from hlocc.targets.target import Target

HINT = "use architecture=core"
ACCESSES = Limit(1 << 25, f"elements that one operation of a pipeline reads or writes; {HINT}")
_ELEMENTS = Limit(1 << 27, f"elements in all arrays of a pipeline; {HINT}")
_INDEXED = {"dynamic-slice": 1, "gather": 1, "dynamic-update-slice": 2}
"""Movement whose operands past the first few are indices."""
_OBSTACLES = {
    "conditional": "it is a branch",
    "scatter": "its addresses depend on data, or its updates must take turns",
    "custom-call": "it is a custom call",
    "bitcast-convert": "it changes the width of its elements",
    **dict.fromkeys(_INDEXED, "its addresses depend on data"),
}

Tables = list[Array]
"""The element numbers of each array in a value."""


def trace(module: Module, target: Target) -> Graph:
    entry = module.entry
    if not any(leaves(TupleShape(tuple(p.shape for p in entry.parameters)))) or not any(leaves(entry.root.shape)):
        raise Error(f"{module.name} has no streaming form, since it lacks an argument or a result; {HINT}")
    tracer = _Tracer(module, target)
    arguments = [access for parameter in entry.parameters for access in tracer.argument(parameter)]
    for i in entry.instructions:
        if i.opcode != "parameter":
            tracer.visit(i)
    _require_streams(entry.root)
    pairs = zip(tracer.tables_of(entry.root), leaves(entry.root.shape), strict=True)
    results = [Access(table.reshape(-1, 1), shape.type, full_range(shape.type)) for table, shape in pairs]
    constants = np.array(list(tracer.constants), np.int64)
    return Graph(
        module.name, tuple(arguments), _used(tracer.nodes, results), tuple(results), tracer.elements, constants
    )


def require_no_loops(module: Module, source: Module) -> None:
    """A loop that a pass made is refused under the name of the instruction of `source` that it stands for."""
    for loop in module.entry.instructions:
        if loop.opcode == "while":
            origins = [i for c in source.computations for i in c.instructions if i.location == loop.location]
            cause = "it is or needs a loop that is too long to unroll, or whose trip count is not known"
            raise _refusal(origins[0] if len(origins) == 1 else loop, cause)


def _refusal(i: Instruction, cause: str) -> Error:
    """An instruction of an imported model has no line, so its layer is named."""
    layer = f", in {i.metadata.op_type} {i.metadata.op_name}".rstrip() if i.metadata and i.metadata.op_type else ""
    return i.refusal(f"({i.opcode}{layer}) has no streaming form: {cause}; {HINT}")


def _require_streams(i: Instruction) -> None:
    if not all(shape.size for shape in leaves(i.shape)):
        raise _refusal(i, "an argument or a result with no elements would be a stream with no beats")


def _used(nodes: Sequence[Node], results: Sequence[Access]) -> tuple[Node, ...]:
    firsts = np.array([node.results[0].table.min() for node in nodes], np.int64)
    live = np.zeros(len(nodes) + 1, bool)

    def mark(accesses: Sequence[Access]) -> None:
        for access in accesses:
            live[np.searchsorted(firsts, access.table, "right")] = True

    mark(results)
    for number in reversed(range(len(nodes))):
        if live[number + 1]:
            mark(nodes[number].operands)
    return tuple(node for node, kept in zip(nodes, live[1:], strict=True) if kept)


class _Tracer:
    def __init__(self, module: Module, target: Target) -> None:
        self.target, self.users, self.ranges = target, module.entry.users, Ranges()
        self.elements = 0
        self.constants = {0: ZERO}
        self.nodes: list[Node] = []
        self.known: dict[Instruction, Array] = {}
        self.tables: dict[Instruction, Tables] = {}
        self.contractions: dict[Instruction, tuple[Contraction, Array]] = {}

    def argument(self, i: Instruction) -> list[Access]:
        self._require_plain(i)
        _require_streams(i)
        self.tables[i] = [self._new(shape.dims) for shape in leaves(i.shape)]
        pairs = zip(self.tables[i], leaves(i.shape), strict=True)
        return [Access(table.reshape(-1, 1), shape.type, full_range(shape.type)) for table, shape in pairs]

    def visit(self, i: Instruction) -> None:
        self._require_plain(i)
        is_array = isinstance(i.shape, ArrayShape)
        if is_array and not i.array.size:
            self.known[i] = np.zeros(i.array.dims, i.array.type.dtype)
        elif is_array and all(operand in self.known for operand in i.operands):
            self.known[i] = np.asarray(interpreter.evaluate(i, [self.known[operand] for operand in i.operands]))
        else:
            self.tables[i] = self._traced(i)

    def tables_of(self, i: Instruction) -> Tables:
        if i not in self.tables:
            value = self.known[i]
            own = value[*(slice(None) if stride else slice(1) for stride in value.strides), ...]
            is_signed = type_of(value.dtype).kind is Kind.SIGNED
            bits = own.astype(np.int64) if is_signed else to_bits(own).astype(np.uint64).view(np.int64)
            distinct, places = np.unique(bits, return_inverse=True)
            numbers = [self.constants.setdefault(x, ZERO - len(self.constants)) for x in distinct.tolist()]
            self.tables[i] = [np.broadcast_to(np.array(numbers, np.int32)[places].reshape(own.shape), value.shape)]
        return self.tables[i]

    def _require_plain(self, i: Instruction) -> None:
        if has_side_effect(i):
            raise _refusal(i, _OBSTACLES.get(i.opcode, "it has a side effect"))
        for shape in leaves(i.shape):
            if shape.dynamic or shape.type.is_complex:
                raise _refusal(i, "its shape is dynamic" if shape.dynamic else "it holds complex numbers")
            ACCESSES.check(shape.size, i.name, i.location)

    def _traced(self, i: Instruction) -> Tables:
        opcode = i.opcode
        if opcode in ("tuple", "after-all"):
            return [table for operand in i.operands for table in self.tables_of(operand)]
        if opcode == "get-tuple-element":
            whole = i.operands[0].shape
            assert isinstance(whole, TupleShape)
            first = sum(len(list(leaves(part))) for part in whole.elements[: i.attrs.number])
            return self.tables_of(i.operands[0])[first : first + len(list(leaves(i.shape)))]
        data = _INDEXED.get(opcode, len(i.operands))
        if opcode in (*REARRANGING, *_INDEXED) and all(index in self.known for index in i.operands[data:]):
            return [self._moved(i, data)]
        if opcode in _OBSTACLES and not is_elementwise(i) and not self._is_fixed_scatter(i):
            raise _refusal(i, _OBSTACLES[opcode])
        if reason := obstacle(i, self.target):
            raise _refusal(i, reason)
        if opcode == "scatter":
            return [self._scattered(i)]
        if opcode == "copy" or (opcode == "convert" and self._keeps_values(i)):
            return self.tables_of(i.operands[0])
        if opcode in ARITHMETIC or is_elementwise(i):
            return [self._biased(i) if self._is_bias(i) else self._map(i)]
        if opcode in ("dot", "convolution"):
            return [self._contraction(i)]
        if opcode in ("reduce", "reduce-window"):
            return self._reduction(i)
        raise _refusal(i, "no stage does that")

    def _new(self, dims: tuple[int, ...]) -> Array:
        table = numbered(self.elements, dims)
        self.elements += table.size
        _ELEMENTS.check(self.elements, "the model")
        return table

    def _table(self, i: Instruction) -> Array:
        return self.tables_of(i)[0]

    def _access(self, i: Instruction, table: Array) -> Access:
        return Access(compressed(table), i.array.type, self.ranges[i] if has_range(i) else full_range(i.array.type))

    def _keeps_values(self, convert: Instruction) -> bool:
        source = convert.operands[0]
        return has_range(convert) and has_range(source) and self.ranges[source].fits(convert.array.type)

    def _moved(self, i: Instruction, data: int) -> Array:
        """The reference moves the elements' numbers as it would their values."""
        values = [*map(self._table, i.operands[:data]), *(self.known[index] for index in i.operands[data:])]
        operands = (*(replace(x, shape=x.array.with_type(S32)) for x in i.operands[:data]), *i.operands[data:])
        return np.asarray(interpreter.evaluate(replace(i, shape=i.array.with_type(S32), operands=operands), values))

    def _is_fixed_scatter(self, i: Instruction) -> bool:
        """Whether it writes to constant addresses, and either overwrites or combines in any order."""
        if i.opcode != "scatter" or len(i.operands) != 3 or i.operands[1] not in self.known:
            return False
        combiner = i.attrs.called[0]
        return combiner.root is combiner.parameters[1] or plain_reducer(combiner) is not None

    def _scattered(self, i: Instruction) -> Array:
        """Each element is its last update, or else the reduction of its old value and all its updates."""
        (x, indices, update), combiner = i.operands, i.attrs.called[0]
        places, updates = _addressed(i, self.known[indices], self._table(update))
        turns = np.arange(len(places)) - np.searchsorted(places, places) + 1
        width = int(turns.max(initial=0)) + 1
        ACCESSES.check(i.array.size * width, i.name, i.location)
        terms = np.full((i.array.size, width), NONE, np.int32)
        terms[:, 0], terms[places, turns] = self._table(x).ravel(), updates
        terms = terms.reshape(*i.array.dims, width)
        if combiner.root is combiner.parameters[1] or width == 1:
            return np.take_along_axis(terms, (terms != NONE).sum(-1, keepdims=True) - 1, -1)[..., 0]
        spans = (self._access(each, terms).range for each in (x, update))
        operand = Access(compressed(terms), i.array.type, Range.spanning([end for span in spans for end in span]))
        table = self._new(i.array.dims)
        results = (self._access(i, table[..., None]),)
        self.nodes.append(Reduction(i, i.array.dims, (operand,), results, reducer=accumulating(combiner)))
        return table

    def _map(self, i: Instruction) -> Array:
        operands = tuple(self._access(operand, self._table(operand)[..., None]) for operand in i.operands)
        table = self._new(i.array.dims)
        self.nodes.append(Map(i, i.array.dims, operands, (self._access(i, table[..., None]),), Operator.of(i)))
        return table

    def _is_bias(self, i: Instruction) -> bool:
        """Whether it adds a constant to an integer contraction, whose adder tree can take that for nothing."""
        if i.opcode not in ("add", "subtract") or not has_range(i) or i.operands[1] not in self.known:
            return False
        return i.operands[0] in self.contractions and self.users[i.operands[0]] == [i]

    def _biased(self, i: Instruction) -> Array:
        (node, places), constant = self.contractions[i.operands[0]], i.operands[1]
        if i.opcode == "subtract":
            negated = Instruction(constant.name, "negate", constant.shape, (constant,))
            self.visit(constant := negated)
        bias = np.empty(node.size, np.int32)
        bias[places] = self._table(constant)
        table = self._new(node.dims)[..., None]
        operands = (*node.operands, self._access(constant, bias.reshape(table.shape)))
        self.nodes.append(replace(node, operands=operands, results=(self._access(i, table),)))
        return np.asarray(table.ravel()[places])

    def _contraction(self, i: Instruction) -> Array:
        lhs, rhs = map(self._table, i.operands)
        lhs, rhs, places = _convolution(i, lhs, rhs) if i.attrs.conv else _dot(i, lhs, rhs)
        dims = np.broadcast_shapes(lhs.shape, rhs.shape)[:-1]
        factors = sorted(map(self._access, i.operands, (lhs, rhs)), key=lambda factor: factor.is_constant)
        table = self._new(dims)[..., None]
        node = Contraction(i, dims, tuple(factors), (self._access(i, table),))
        self.nodes.append(node)
        self.contractions[i] = node, places
        return np.asarray(table.ravel()[places])

    def _reduction(self, i: Instruction) -> Tables:
        shapes, reducer = list(leaves(i.shape)), accumulating(i.attrs.called[0])
        dims, inputs, initials = shapes[0].dims, i.operands[: len(shapes)], i.operands[len(shapes) :]
        operands = []
        for x in inputs:
            if i.opcode == "reduce":
                axes = sorted(i.attrs.dimensions)
                terms = self._table(x).transpose(*other_axes(x.array.rank, axes), *axes)
            else:
                terms = _windows(i, self._table(x), i.attrs.window, NONE)
            terms = terms.reshape(*dims, -1) if terms.size else np.full((*dims, 1), NONE, np.int32)
            operands.append(self._access(x, terms))
        identity, start = reducer_identity(i.attrs.called[0]), self.known.get(initials[0])
        is_idle = identity is not None and start is not None and identity.tobytes() == start.tobytes()
        if not is_idle or (operands[0].table == NONE).all(-1).any():
            operands += [self._access(x, self._table(x).reshape((1,) * (len(dims) + 1))) for x in initials]
        tables = [self._new(dims) for _ in shapes]
        results = [Access(t[..., None], s.type, full_range(s.type)) for t, s in zip(tables, shapes, strict=True)]
        if isinstance(i.shape, ArrayShape):
            results = [self._access(i, tables[0][..., None])]
        self.nodes.append(Reduction(i, dims, tuple(operands), tuple(results), reducer=reducer))
        return tables


def _windows(i: Instruction, table: Array, window: Sequence[WindowDim], fill: int) -> Array:
    """A view with the dimensions of the window's positions, and then those of the window."""
    padded = pad(table, np.asarray(fill), [PadDim(w.pad_low, w.pad_high, w.base_dilation - 1) for w in window])
    views = sliding_window_view(padded, [(w.size - 1) * w.window_dilation + 1 for w in window])
    steps = [*(w.stride for w in window), *(w.window_dilation for w in window)]
    views = np.asarray(views[tuple(slice(None, None, step) for step in steps)])
    ACCESSES.check(views.size, i.name, i.location)
    return views


def _addressed(scatter: Instruction, indices: Array, updates: Array) -> tuple[Array, Array]:
    """The row-major address of each update whose window is in bounds, and those updates, in the order of addresses."""
    dims, window = scatter.array.dims, updates.shape[1:]
    starts = np.zeros((len(indices), len(dims)), np.int64)
    starts[:, list(scatter.attrs.indexing.index_map)] = indices
    inside = ((starts >= 0) & (starts + window <= dims)).all(1)
    places = sliding_window_view(numbered(0, dims), window)[tuple(starts[inside].T)].ravel()
    order = np.argsort(places, kind="stable")
    return places[order], updates[inside].ravel()[order]


def _dot(i: Instruction, lhs: Array, rhs: Array) -> tuple[Array, Array, Array]:
    """The tables of the factors, and the place among the sums of each element of the result."""
    dot, dims = i.attrs.dot, i.array.dims
    rows = other_axes(lhs.ndim, dot.lhs_batch + dot.lhs_contracting)
    columns = other_axes(rhs.ndim, dot.rhs_batch + dot.rhs_contracting)
    batches, left = len(dot.lhs_batch), len(dot.lhs_batch) + len(rows)
    lhs = lhs.transpose(*dot.lhs_batch, *rows, *dot.lhs_contracting).reshape(*dims[:left], *[1] * len(columns), -1)
    rhs = rhs.transpose(*dot.rhs_batch, *columns, *dot.rhs_contracting)
    return lhs, rhs.reshape(*dims[:batches], *[1] * len(rows), *dims[left:], -1), numbered(0, dims)


def _convolution(i: Instruction, x: Array, kernel: Array) -> tuple[Array, Array, Array]:
    """As `_dot`. The sums have the dimensions of the batch, of space, of the groups and of a group's features."""
    conv, window, groups = i.attrs.conv, i.attrs.window, i.attrs.feature_group_count
    assert conv
    x = x.transpose(conv.input_batch, *conv.input_spatial, conv.input_feature)
    kernel = kernel.transpose(conv.kernel_output, *conv.kernel_spatial, conv.kernel_input)
    kernel = np.flip(kernel, tuple(axis for axis, dim in enumerate(window, 1) if dim.reversed))
    features = kernel.shape[-1]
    patches = _windows(i, x, [WindowDim(), *window, WindowDim(features, features)], ZERO)
    pixels, terms = patches.shape[: x.ndim - 1], math.prod(kernel.shape[1:])
    outputs = (conv.output_batch, *conv.output_spatial, conv.output_feature)
    places = numbered(0, (*pixels, len(kernel))).transpose(np.argsort(outputs))
    return patches.reshape(*pixels, groups, 1, terms), kernel.reshape(*[1] * len(pixels), groups, -1, terms), places
