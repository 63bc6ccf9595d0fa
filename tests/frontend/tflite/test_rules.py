"""Each op equals LiteRT's reference kernels, on drawn shapes, scales, options and inputs."""

import re
from pathlib import Path

import numpy as np
import pytest
from tflite_models import QUANTIZED, Draw, Graph, Op, Tensor, assert_as_litert, build, constant, ints, op

from hlocc.frontend.tflite.rules import RULES

F, I8, U8, I16, I32, HYBRID = "float32", "int8", "uint8", "int16", "int32", "hybrid"
CASES = []


def case(names, *kinds):
    """Registers a function from a `Draw` and an op's name to an `Op`, or to that and its arguments."""

    def register(make):
        CASES.extend(pytest.param(name, kind, make, id=f"{name}-{kind}") for name in names.split() for kind in kinds)
        return make

    return register


def fused(draw):
    return {"fused_activation_function": draw.size(0, 3)}


def window(draw, letters="hw", dilated=True):
    options = {"padding": draw.size(0, 1), **{f"stride_{letter}": draw.size(1, 3) for letter in letters}}
    return options | {f"dilation_{letter}_factor": draw.size(1, 2) for letter in letters if dilated}


def bias_of(draw, x, weights, count):
    return draw.bias(x, weights, count, "int64" if draw.kind == I16 else None)


@case("CONV_2D", F, *QUANTIZED, HYBRID)
def convolution(draw, name):
    groups, depth = draw.choice(1, 1, 2) if draw.kind in (F, I8) else 1, draw.size()
    x = draw.tensor((draw.size(1, 2), *draw.dims(2, 5, 9), depth * groups))
    weights = draw.weights((draw.size() * groups, *draw.dims(2, 1, 3), depth), 0)
    narrow = {"quantized_bias_type": 2} if draw.kind == I16 and draw.flag() else {}
    bias = draw.bias(x, weights, weights.dims[0]) if narrow else bias_of(draw, x, weights, weights.dims[0])
    return op(name, [x, weights, bias], draw.tensor(reach=8), "Conv2D", **window(draw), **fused(draw), **narrow)


@case("DEPTHWISE_CONV_2D", F, *QUANTIZED, HYBRID)
def depthwise(draw, name):
    x, multiplier = draw.tensor((draw.size(1, 2), *draw.dims(2, 5, 9), draw.size(2, 4))), draw.size(1, 2)
    weights = draw.weights((1, *draw.dims(2, 1, 3), x.dims[3] * multiplier), 3)
    if draw.kind == HYBRID:
        weights.scale = np.resize(weights.scale, weights.dims[3])
    inputs = [x, weights, bias_of(draw, x, weights, weights.dims[3])]
    return op(
        name, inputs, draw.tensor(), "DepthwiseConv2D", depth_multiplier=multiplier, **window(draw), **fused(draw)
    )


@case("CONV_3D", F)
def convolution_3d(draw, name):
    x = draw.tensor((1, *draw.dims(3, 5, 6), 2))
    inputs = [x, draw.weights((*draw.dims(3, 1, 3), 2, 3)), draw.bias(x, None, 3)]
    return op(name, inputs, draw.tensor(), "Conv3D", **window(draw, "dhw"), **fused(draw))


@case("TRANSPOSE_CONV", F, *QUANTIZED, HYBRID)
def transposed(draw, name):
    options, sizes, weights = (
        window(draw, dilated=False),
        draw.dims(2, 4, 9),
        draw.weights((3, *draw.dims(2, 1, 4), 2), 0),
    )
    spans = zip(sizes, weights.dims[1:3], (options["stride_h"], options["stride_w"]), strict=True)
    x = draw.tensor(
        (2, *((size - (taps if options["padding"] else 1)) // stride + 1 for size, taps, stride in spans), 2)
    )
    if draw.kind == HYBRID:
        weights.scale = np.resize(weights.scale, 3)
    inputs = [constant([2, *sizes, 3]), weights, x, bias_of(draw, x, weights, 3)]
    return op(name, inputs, draw.tensor(), "TransposeConv", **options, **fused(draw))


@case("FULLY_CONNECTED", F, *QUANTIZED, HYBRID)
def dense(draw, name):
    x = draw.tensor((*draw.dims(2, 2), draw.size(1, 40)))
    weights = draw.weights((draw.size(1, 30), x.dims[2]), 0)
    inputs = [x, weights, bias_of(draw, x, weights, weights.dims[0]) if draw.size(0, 3) else None]
    options = {"keep_num_dims": draw.flag(), "asymmetric_quantize_inputs": draw.flag(), **fused(draw)}
    return op(name, inputs, draw.tensor(reach=8), "FullyConnected", **options)


@case("BATCH_MATMUL", F, I8, I16, HYBRID)
def batch_matmul(draw, name):
    (rows, depth, columns), turned = draw.dims(3), (draw.flag(), draw.flag())
    inner = 1 if draw.kind == HYBRID else draw.choice(1, 3)  # With two batch axes, LiteRT mixes up the rows' scales.
    x = draw.tensor((2, inner, *(rows, depth)[:: -1 if turned[0] else 1]))
    dims = (*draw.choice((), (3,), (2, 1)), *(depth, columns)[:: -1 if turned[1] else 1])
    y = draw.weights(dims) if draw.kind == HYBRID else draw.tensor(dims, 1)
    options = {"adj_x": turned[0], "adj_y": turned[1], "asymmetric_quantize_inputs": draw.flag()}
    return op(name, [x, y], draw.tensor(reach=8), "BatchMatMul", **options)


@case("AVERAGE_POOL_2D MAX_POOL_2D", F, *QUANTIZED)
@case("L2_POOL_2D", F)
def pool(draw, name):
    x, sizes = (
        draw.tensor((2, *draw.dims(2, 5, 9), 3)),
        {"filter_height": draw.size(1, 5), "filter_width": draw.size(1, 5)},
    )
    return op(name, [x], x.like(), "Pool2D", **window(draw, dilated=False), **sizes, **fused(draw))


def pair(draw):
    dims = draw.dims(least=3)
    other = draw.choice(dims, dims[draw.size(0, len(dims)) :], tuple(draw.choice(1, size) for size in dims))
    return [draw.tensor(dims), draw.tensor(other)][:: draw.choice(1, -1)]


@case("ADD SUB MUL", F, I32, *QUANTIZED)
@case("DIV", F)
def arithmetic(draw, name):
    options = fused(draw) | ({"pot_scale_int16": False} if name in ("ADD", "SUB") else {})
    return op(name, pair(draw), draw.tensor(reach=8), name.title(), **options)


@case("ADD SUB", I16)
def powers_of_two(draw, name):
    dims = draw.dims()
    inputs = [Tensor(I16, dims, 2.0**-10), Tensor(I16, dims, 2.0 ** -draw.size(10, 14))][:: draw.choice(1, -1)]
    return op(name, inputs, Tensor(I16, (), 2.0**-10), name.title(), pot_scale_int16=True, **fused(draw))


@case("SQUARED_DIFFERENCE", F, I32, I8)
@case("POW FLOOR_DIV FLOOR_MOD", F)
@case("LOGICAL_AND LOGICAL_OR", "bool")
@case("BITWISE_XOR RIGHT_SHIFT", I32)
def binary(draw, name):
    return op(name, pair(draw), draw.tensor(reach=30))


@case("FLOOR_DIV FLOOR_MOD DIV", I32)
def division(draw, name):
    return op(name, [draw.tensor((9, 4)), constant([-3, -1, 2, 5])], draw.tensor(), "Div" if name == "DIV" else "")


@case("MAXIMUM MINIMUM", F, I32, *QUANTIZED)
def extremes(draw, name):
    x, y = pair(draw)
    return op(name, [x, x.like(dims=y.dims)], x.like())


@case("ATAN2 ADD_N", F)
def same_shapes(draw, name):
    x = draw.tensor(draw.dims())
    return op(name, [x.like() for _ in range(2 if name == "ATAN2" else 3)], x)


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", F, I32, I8, U8)
def comparison(draw, name):
    return op(name, pair(draw), Tensor("bool"))


@case("SELECT SELECT_V2", F, I8)
def select(draw, name):
    x = draw.tensor(draw.dims(3, 2))
    dims = draw.choice(x.dims, x.dims[:1] if name == "SELECT" else x.dims[1:])
    return op(name, [Tensor("bool", dims), x, x.like()], x.like())


@case("RELU RELU6", F, *QUANTIZED)
@case("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", F, I8, U8)
@case("ABS EXP LOG", F, I8, I16)
@case("ELU", F, I8)
@case("CEIL COS FLOOR NEG ROUND SIGN SIN SQRT SQUARE RSQRT ZEROS_LIKE", F)
@case("LOGICAL_NOT", "bool")
def unary(draw, name):
    return op(name, [draw.tensor((3, 300))], draw.tensor())


@case("RSQRT", I8, I16)
def rsqrt(draw, name):
    x = draw.tensor((500,))
    return op(name, [x], draw.tensor()), [np.maximum(draw.values(x), x.zero_point)]


def probabilities(draw, signed=False, type=None):
    """The output that LiteRT requires of a function into 0..1, or into -1..1 if `signed`."""
    type = type or draw.type
    if type not in QUANTIZED:
        return Tensor(type)
    return (
        Tensor(type, (), 2.0**-15)
        if type == I16
        else Tensor(type, (), 2**signed / 256, np.iinfo(type).min + 128 * signed)
    )


@case("LOGISTIC TANH", F, *QUANTIZED)
def sigmoid(draw, name):
    x = draw.tensor((65536 if draw.kind == I16 else 3000,), reach=10)
    values = np.arange(-32768, 32768, dtype=I16) if draw.kind == I16 else draw.values(x)
    return op(name, [x], probabilities(draw, name == "TANH")), [values]


@case("GELU", F, I8, U8)
def gelu(draw, name):
    return op(name, [draw.tensor((900,))], draw.tensor(), "Gelu", approximate=draw.flag())


@case("LEAKY_RELU", F, *QUANTIZED)
def leaky_relu(draw, name):
    return op(name, [draw.tensor((900,))], draw.tensor(), "LeakyRelu", alpha=draw.random.uniform(-0.5, 1.5))


@case("PRELU", F, I8, U8)
def prelu(draw, name):
    return op(name, [draw.tensor((2, 5, 5, 4)), draw.tensor(draw.choice((1, 1, 4), (5, 5, 4)), 1)], draw.tensor())


@case("SOFTMAX", F, *QUANTIZED)
def softmax(draw, name):
    x, type = draw.tensor((*draw.dims(2), draw.size(1, 40)), draw.choice(1, 8, 60)), draw.choice(I16, *[draw.type] * 3)
    output = probabilities(draw, type=type if draw.kind == I8 else None)
    return op(name, [x], output, "Softmax", beta=draw.choice(1.0, 0.7, 2.0))


@case("LOG_SOFTMAX", F, I8, U8)
def log_softmax(draw, name):
    output = Tensor(F) if draw.kind == F else Tensor(draw.kind, (), 1 / 16, np.iinfo(draw.kind).max)
    return op(name, [draw.tensor((20, draw.size(1, 40)), draw.choice(1, 8, 60))], output)


@case("L2_NORMALIZATION", F, I8, U8)
def l2_normalization(draw, name):
    return op(name, [draw.tensor((20, draw.size(1, 40)))], probabilities(draw, signed=True), "L2Norm")


@case("LOCAL_RESPONSE_NORMALIZATION", F)
def local_response(draw, name):
    """The window holds all channels, as the reference kernel leaves out its last. A model's test has a narrow one."""
    options = {"radius": draw.size(6, 8), "bias": 1.5, "alpha": 0.1, "beta": 0.75}
    return op(name, [draw.tensor(draw.dims(4))], Tensor(), "LocalResponseNormalization", **options)


@case("MEAN SUM REDUCE_MAX REDUCE_MIN", F, I32, *QUANTIZED)
@case("REDUCE_PROD", F)
@case("REDUCE_ALL REDUCE_ANY", "bool")
def reduction(draw, name):
    x = draw.tensor(draw.dims(4, most=3 if name == "REDUCE_PROD" else 7))
    output = draw.choice(x.like(), draw.tensor(reach=8)) if name in ("MEAN", "SUM") else x.like()
    axes = constant(draw.choice([1, 2], [1, 2], [-1], [0, 2, 0], [1]))
    return op(name, [x, axes], output, "Reducer", keep_dims=draw.flag())


@case("ARG_MAX ARG_MIN", F, I8, U8)
def arg_extreme(draw, name):
    type, number = draw.choice((I32, 2), ("int64", 4))
    inputs = [draw.tensor(draw.dims(3, 2, 30)), constant([draw.size(-3, 2)])]
    return op(name, inputs, Tensor(type), "ArgMax" if name == "ARG_MAX" else "ArgMin", output_type=number)


@case("TOPK_V2", F, I8)
def top_k(draw, name):
    x = draw.tensor((3, 60))
    return op(name, [x, constant(draw.size())], [x.like(), Tensor(I32)])


@case("CUMSUM", F, I32)
def cumulative_sum(draw, name):
    inputs = [draw.tensor(draw.dims(3)), constant(draw.size(-3, 2))]
    return op(name, inputs, draw.tensor(), "Cumsum", exclusive=draw.flag(), reverse=draw.flag())


@case("QUANTIZE", F, *QUANTIZED)
def quantize(draw, name):
    type = (
        draw.choice(I8, I16)
        if draw.kind == I16
        else draw.choice(I8, U8)
        if draw.kind == U8
        else draw.choice(*QUANTIZED)
    )
    return op(name, [draw.tensor((900,))], draw.tensor(type=type))


@case("DEQUANTIZE", "float16", *QUANTIZED)
def dequantize(draw, name):
    x = draw.tensor((4, 3, 50))
    if draw.kind == I8 and draw.flag():
        x = x.like(scale=[0.1, 0.02, 0.3], zero_point=[1, -5, 0], axis=1)
    return op(name, [x], Tensor())


@case("FAKE_QUANT", F)
def fake_quantize(draw, name):
    ends = {"min": -draw.random.uniform(0, 3), "max": draw.random.uniform(1, 3), "num_bits": draw.size(2, 8)}
    return op(name, [draw.tensor((200,))], Tensor(), "FakeQuant", **ends)


@case("CAST", F, I32, "bool")
def cast(draw, name):
    return op(name, [draw.tensor((30,))], Tensor(draw.choice(F, I32, "int64", "bool")))


@case("BITCAST", F, I32)
def bitcast(draw, name):
    return op(name, [draw.tensor((5, 2))], Tensor(draw.choice("uint32", "int64", "uint16")))


@case("RFFT2D COMPLEX_ABS REAL IMAG", F)
def spectrum(draw, name):
    lengths, bins = constant([draw.choice(1, 4), draw.choice(4, 16)]), Tensor("complex64")
    ops = [op("RFFT2D", [draw.tensor((2, 3, 10)), lengths], bins)]
    return Graph(ops if name == "RFFT2D" else [*ops, op(name, [bins], Tensor())])


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", F, *QUANTIZED)
def resize(draw, name):
    x, options = (
        draw.tensor((2, *draw.dims(2), 3)),
        draw.choice({}, {"align_corners": True}, {"half_pixel_centers": True}),
    )
    sizes = draw.choice(draw.dims(2, 1, 13), (2 * x.dims[1], 2 * x.dims[2]))
    return op(name, [x, constant(sizes)], x.like(), name.title().replace("_", ""), **options)


def edges(draw, rank, most=2):
    return constant(draw.random.integers(0, most + 1, (rank, 2)))


# For each op: the dimensions of its first input, its other inputs, and its table and options.
MOVES = {
    "BATCH_TO_SPACE_ND": lambda d: ((12, 3, 4, 2), [constant([2, 3]), edges(d, 2)], "", {}),
    "BROADCAST_TO": lambda d: ((3, 1), [constant([2, 3, d.size()])], "", {}),
    "DEPTH_TO_SPACE": lambda d: ((*d.dims(3), 8), [], "DepthToSpace", {"block_size": 2}),
    "EXPAND_DIMS": lambda d: (d.dims(2), [constant(d.size(-3, 2))], "", {}),
    "GATHER": lambda d: (
        (2, 4, 4, 4),
        [constant(d.random.integers(0, 2, d.choice((2,), (2, 3))))],
        "Gather",
        {"axis": d.choice(1, 2, -1), "batch_dims": d.size(0, 1)},
    ),
    "GATHER_ND": lambda d: (d.dims(3, 3), [constant(d.random.integers(0, 3, (2, 4, d.size(1, 3))))], "", {}),
    "MIRROR_PAD": lambda d: (d.dims(3, 3), [edges(d, 3)], "MirrorPad", {"mode": d.size(0, 1)}),
    "PAD": lambda d: (d.dims(4), [edges(d, 4)], "", {}),
    "RESHAPE": lambda d: d.choice(
        ((4, 6), [constant([2, -1, 3])], "", {}), ((4, 6), [], "Reshape", {"new_shape": ints([-1, 8])})
    ),
    "REVERSE_V2": lambda d: (d.dims(3), [constant([d.size(0, 2)])], "", {}),
    "SLICE": lambda d: (
        d.dims(3, 4),
        [constant(d.dims(3, 0, 2)), constant([d.choice(-1, 1, 2) for _ in "abc"])],
        "",
        {},
    ),
    "SPACE_TO_BATCH_ND": lambda d: d.choice(
        ((2, 5, 4, 3), [constant([2, 3]), constant([[0, 1], [1, 1]])], "", {}),
        ((2, 5, 3), [constant([4]), constant([[2, 1]])], "", {}),
    ),
    "SPACE_TO_DEPTH": lambda d: ((2, 4, 6, d.size()), [], "SpaceToDepth", {"block_size": 2}),
    "SQUEEZE": lambda d: ((1, 3, 1, 2), [], "Squeeze", {"squeeze_dims": ints(d.choice([], [0], [-2]))}),
    "TILE": lambda d: (d.dims(3), [constant(d.dims(3, 1, 3))], "", {}),
    "TRANSPOSE": lambda d: (d.dims(4), [constant(d.random.permutation(4))], "", {}),
}


@case(" ".join(MOVES), F, I8)
def movement(draw, name):
    dims, others, table, options = MOVES[name](draw)
    x = draw.tensor(dims)
    return op(name, [x, *others], x.like(dims=()), table, **options)


@case("STRIDED_SLICE", F, I8, I32)
def strided_slice(draw, name):
    x, count = draw.tensor(draw.dims(4, 4)), draw.size(2, 4)
    special = draw.choice("shrink_axis_mask", "new_axis_mask", "ellipsis_mask")
    steps, masks = (
        [draw.choice(1, 1, 2, -1, -2) for _ in range(count)],
        {special: 1 << (place := draw.size(0, count - 1))},
    )
    steps[place] = 1
    masks |= {mask: draw.size(0, 2**count - 1) & ~(1 << place) for mask in ("begin_mask", "end_mask")}
    bounds = [draw.dims(count, -4, 3), draw.dims(count, -7, 7), steps]
    if not draw.size(0, 3):  # The ends are lengths. LiteRT then needs an entry for every axis.
        bounds, masks = [draw.dims(4, 0, 2), draw.dims(4, 1, 2), draw.dims(4, 1, 2)], {"offset": True}
    return op(name, [x, *map(constant, bounds)], x.like(), "StridedSlice", **masks)


@case("SLICE DYNAMIC_UPDATE_SLICE", I32)
def at_run_time(draw, name):
    x, starts = draw.tensor((5, 6)), Tensor(I32, (2,))
    inputs = [x, starts, constant([2, 3])] if name == "SLICE" else [x, constant([[1, 2, 3]]), starts]
    return op(name, inputs, x.like(dims=())), [draw.values(x), ints(draw.dims(2, 0, 3))]


@case("PADV2 FILL", F, I8)
def filled(draw, name):
    x = draw.tensor(draw.dims(3))
    return op(name, [*([x, edges(draw, 3)] if name == "PADV2" else [constant(x.dims)]), x.like(dims=())], x.like())


@case("CONCATENATION", F, *QUANTIZED)
def concatenation(draw, name):
    x, axis = draw.tensor((4, 30, 2)), draw.size(-3, 2)
    other = draw.tensor(x.dims) if draw.kind == U8 else x.like()
    return op(name, [x, other, x.like()], x.like(), "Concatenation", axis=axis)


@case("PACK UNPACK SPLIT SPLIT_V", F, I8)
def parts(draw, name):
    x, axis = draw.tensor((3, 3, 3)), draw.size(-3, 2)
    three = [x.like() for _ in range(3)]
    return {
        "PACK": op(name, three, x, "Pack", values_count=3, axis=axis),
        "UNPACK": op(name, [x], three, "Unpack", num=3, axis=axis),
        "SPLIT": op(name, [constant(axis), x], three, "Split", num_splits=3),
        "SPLIT_V": op(name, [x, constant([-1, 1]), constant(axis)], three[:2], "SplitV", num_splits=2),
    }[name]


@case("SHAPE RANK", F)
def measures(draw, name):
    return op(name, [draw.tensor(draw.dims())], Tensor(I32), *["Shape"][: name == "SHAPE"], out_type=2)


@case("BROADCAST_ARGS", I32)
def broadcast_arguments(draw, name):
    return op(name, [constant([draw.size(), 1]), constant([3, 1, draw.size()])], Tensor(I32))


@case("RANGE", F, I32)
def steps(draw, name):
    sign = draw.choice(1, -1)
    return op(name, [constant(sign * n, draw.type) for n in (-2, draw.size(3, 20), draw.size())], draw.tensor())


@case("ONE_HOT", F, I32)
def one_hot(draw, name):
    inputs = [Tensor(I32, (5, 4)), constant(7), constant(3, draw.type), constant(-1, draw.type)]
    return op(name, inputs, draw.tensor(), "OneHot", axis=draw.size(-1, 2))


@case("SCATTER_ND", F)
def scatter(draw, name):
    return op(name, [constant(draw.random.integers(0, 3, (5, 2))), draw.tensor((5, 4)), constant([3, 3, 4])], Tensor())


@case("EMBEDDING_LOOKUP", F, HYBRID)
def embedding(draw, name):
    return op(name, [Tensor(I32, (3,)), draw.weights((7, 5), 0)], Tensor()), [ints(draw.dims(3, 0, 6))]


@case("CUSTOM:TFLite_Detection_PostProcess", F, U8)
def detection(draw, name):
    """There are enough boxes to fill the result, as LiteRT leaves its other places unset."""
    steps = draw.random.integers(25, 230, (200, 4))
    anchors = constant(steps / 255, F) if draw.kind == F else constant(steps, U8, scale=1 / 255)
    inputs = [draw.tensor((1, 200, 4), 2), draw.tensor((1, 200, draw.size(3, 4))).like(zero_point=9), anchors]
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3, "_output_quantized": True}
    options |= {"nms_score_threshold": 0.01, "nms_iou_threshold": draw.choice(0.2, 0.5), "use_regular_nms": False}
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    return op(name, inputs, [Tensor() for _ in range(4)], **options, **scales)


def variable(tensor):
    return tensor.like(fields={"is_variable": True})


@case("UNIDIRECTIONAL_SEQUENCE_RNN RNN", F, HYBRID)
def rnn(draw, name):
    is_sequence = name != "RNN"
    x, units = draw.tensor((3, 3, 5)[not is_sequence :]), draw.size()
    inputs = [x, draw.weights((units, 5)), draw.weights((units, units)), draw.bias(x, None, units)]
    options = {"fused_activation_function": draw.choice(1, 4), "asymmetric_quantize_inputs": draw.flag()}
    options |= {"time_major": draw.flag()} if is_sequence else {}
    return op(
        name, [*inputs, variable(Tensor(F, (3, units)))], Tensor(), "SequenceRNN" if is_sequence else "RNN", **options
    )


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", F, I8, HYBRID)
@case("LSTM", F, I8)
def lstm(draw, name):
    is_sequence, cells, plain = name != "LSTM", draw.size(2, 9), draw.kind != F
    x, output = draw.tensor((4, 4, 5)[not is_sequence :]), draw.tensor(reach=1)
    coupled, peeps, projects, normalises = draw.flag(), *(not plain and draw.flag() for _ in range(3))
    units, gates = 3 if projects else cells, [not coupled, True, True, True]

    def each(make, wanted=gates):
        return [make() if is_wanted else None for is_wanted in wanted]

    weights, vector = each(lambda: draw.weights((cells, 5))), lambda: draw.weights((cells,))
    memory = Tensor(I16, (4, cells), 2.0 ** -draw.size(10, 14)) if draw.kind == I8 else Tensor(F, (4, cells))
    inputs = [
        x,
        *weights,
        *each(lambda: draw.weights((cells, units))),
        *each(vector, [peeps and gate for gate in gates[:3]]),
        *(gate and draw.bias(x, gate, cells) for gate in weights),
        *([draw.weights((units, cells)), draw.weights((units,))] if projects else [None, None]),
        variable(output.like(dims=(4, units))),
        variable(memory),
        *each(vector, [normalises and gate for gate in gates]),
    ]
    options = {
        "fused_activation_function": 4,
        "cell_clip": draw.choice(0.0, 0.6, 10.0),
        "proj_clip": draw.choice(0.0, 0.1),
    }
    options |= {"asymmetric_quantize_inputs": draw.flag()} | ({"time_major": draw.flag()} if is_sequence else {})
    intermediates = [output.like(dims=(0,)) for _ in range(5)] if draw.kind == I8 else ()
    return Op(name, inputs, [output], "UnidirectionalSequenceLSTM" if is_sequence else "LSTM", options, intermediates)


@case("SVDF", F, I8)
def svdf(draw, name):
    x, rank, length = draw.tensor((2, 5)), draw.size(1, 2), draw.size(1, 4)
    state = variable(draw.tensor((2, 3 * rank * length), 8, I16 if draw.kind == I8 else F))
    taps = draw.tensor((3 * rank, length), 1, state.type)
    taps.data = draw.values(taps) // (8 if draw.kind == I8 else 1)
    inputs = [x, draw.weights((3 * rank, 5)), taps, draw.bias(state, taps, 3, I32), state]
    return op(name, inputs, draw.tensor(), "SVDF", rank=rank, fused_activation_function=1)


def check(name, kind, make, seeds):
    for seed in seeds:
        draw = Draw(kind, seed)
        made = make(draw, name)
        made, arguments = made if isinstance(made, tuple) else (made, None)
        graph = made if isinstance(made, Graph) else Graph([made])
        calls = [arguments or [draw.values(x) for x in graph.inputs] for _ in range(4 if name in STREAMING else 1)]
        assert_as_litert(build(graph), *calls)


STREAMING = {"LSTM", "RNN", "SVDF"}
SEVERAL_OPS = {
    "ASSIGN_VARIABLE",
    "CALL_ONCE",
    "DENSIFY",
    "IF",
    "READ_VARIABLE",
    "STABLEHLO_COMPOSITE",
    "VAR_HANDLE",
    "WHILE",
}


@pytest.mark.parametrize(("name", "kind", "make"), CASES)
def test_an_op_equals_litert(name, kind, make):
    check(name, kind, make, range(2))


@pytest.mark.long
@pytest.mark.parametrize(("name", "kind", "make"), CASES)
def test_an_op_equals_litert_on_many_draws(name, kind, make):
    check(name, kind, make, range(2, 30))


@pytest.mark.parametrize("name", ["ABS", "RELU", "LEAKY_RELU", "MUL"])
def test_the_ratio_of_scales_has_all_of_its_bits(name):
    """One that is rounded to a float32 moves about one result in 5,000."""
    table = {"LEAKY_RELU": "LeakyRelu", "MUL": "Mul"}.get(name, "")
    for seed in range(6):
        draw = Draw("int16", seed)
        inputs = [draw.tensor((60_000,)) for _ in range(1 + (name == "MUL"))]
        graph = Graph([op(name, inputs, draw.tensor(), table, **({"alpha": 0.7} if name == "LEAKY_RELU" else {}))])
        assert_as_litert(build(graph), [draw.values(x) for x in inputs])


def test_every_rule_is_tried_here_or_in_a_model():
    assert {param.values[0] for param in CASES} | SEVERAL_OPS == RULES.keys()


def test_the_manual_lists_every_op():
    table = (Path(__file__).parents[3] / "docs/tflite.md").read_text().partition("| Family |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`([\w:]+)`", table)) == RULES.keys()
