"""Small models for the tests of the architecture `pipeline`, as HLO text."""

import numpy as np

import hlocc


def constant(element, values):
    values = np.asarray(values)
    text = np.array2string(values, separator=",", threshold=values.size + 1).replace("[", "{").replace("]", "}")
    return f"{element}[{','.join(map(str, values.shape))}] constant({' '.join(text.split())})"


def weights(*dims, most=7, seed=0):
    return np.random.default_rng(seed).integers(-most, most + 1, dims)


def module(body, *computations):
    return "\n".join(["HloModule m", *computations, f"ENTRY main {{\n{body}\n}}"])


def reducer(name, element, opcode):
    parameters = f"a = {element}[] parameter(0)\n b = {element}[] parameter(1)"
    return f"{name} {{\n {parameters}\n ROOT c = {element}[] {opcode}(a, b)\n}}"


def dense(matrix, element="s8", result="s32"):
    rows, columns = np.shape(matrix)
    return module(f"""
        x = {element}[{rows}] parameter(0)
        w = {constant(element, matrix)}
        ROOT y = {result}[{columns}] dot(x, w), lhs_contracting_dims={{0}}, rhs_contracting_dims={{0}}""")


def residual(height, width):
    """x + conv(x), with padding on all sides."""
    shape = f"[1,{height},{width},1]"
    return module(f"""
        x = s8{shape} parameter(0)
        w = {constant("s8", weights(3, 3, 1, 1))}
        conv = s32{shape} convolution(x, w), window={{size=3x3 pad=1_1x1_1}}, dim_labels=b01f_01io->b01f
        wide = s32{shape} convert(x)
        ROOT sum = s32{shape} add(conv, wide)""")


def full_filter(length, taps):
    """More results than samples, as from `np.convolve`."""
    window = f"window={{size={taps} pad={taps - 1}_{taps - 1}}}"
    return module(f"""
        x = s16[1,{length},1] parameter(0)
        w = {constant("s16", weights(taps, 1, 1, most=900))}
        ROOT y = s16[1,{length + taps - 1},1] convolution(x, w), {window}, dim_labels=b0f_0io->b0f""")


def scatter(combined):
    """Pairs written to constant addresses, which overlap, repeat and run out of bounds. `a` is the old value."""
    numbers = "update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
    parameters = "a = s8[] parameter(0)\n" + ("" if "parameter" in combined else "b = s8[] parameter(1)\n")
    return module(
        f"""
        x = s8[5] parameter(0)
        updates = s8[5,2] parameter(1)
        at = {constant("s32", [[1], [4], [0], [1], [-1]])}
        ROOT y = s8[5] scatter(x, at, updates), {numbers}, to_apply=combine""",
        f"combine {{\n {parameters} ROOT c = s8[] {combined}\n}}",
    )


TRANSPOSE = module("x = u8[9,40] parameter(0)\n ROOT y = u8[40,9] transpose(x), dimensions={1,0}")
SOFTMAX = module(
    """
    x = f32[2,3] parameter(0)
    least = f32[] constant(-inf)
    most = f32[2] reduce(x, least), dimensions={1}, to_apply=max
    each = f32[2,3] broadcast(most), dimensions={0}
    less = f32[2,3] subtract(x, each)
    e = f32[2,3] exponential(less)
    zero = f32[] constant(0)
    total = f32[2] reduce(e, zero), dimensions={1}, to_apply=sum
    totals = f32[2,3] broadcast(total), dimensions={0}
    ROOT y = f32[2,3] divide(e, totals)""",
    reducer("max", "f32", "maximum"),
    reducer("sum", "f32", "add"),
)
TWO_WAYS = module("""
    a = s4[7] parameter(0)
    unused = pred[2] parameter(1)
    b = s4[7] parameter(2)
    turned = s4[7] reverse(b), dimensions={0}
    less = pred[7] compare(a, turned), direction=LT
    three = s32[] constant(3)
    ROOT results = (pred[7], s4[7], s32[]) tuple(less, a, three)""")


def pipeline(text, interval=None, **settings):
    return hlocc.compile(text, architecture="pipeline", interval=interval, **settings)


def design_of(text, interval=None, **settings):
    return pipeline(text, interval, **settings).stages.compilation.design
