"""Products of a few rows read their narrow weights once, in words, and packed arrays keep every element."""

import numpy as np
import pytest
from kernel_samples import commands, compiled
from pass_checks import assert_same, read

from hlocc.ir.core import interpreter as core
from hlocc.ir.core.program import Contract, Role
from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.shapes import leaves


def drawn(module):
    """Integers have all of their bits drawn. Floats are small multiples of 1/4, so that sums are exact in any order."""
    rng = np.random.default_rng(0)
    return [
        np.asarray(rng.integers(-2, 3, s.dims) / 4 if s.type.is_float else rng.integers(-128, 128, s.dims)).astype(
            s.type.dtype
        )
        for parameter in module.entry.parameters
        for s in leaves(parameter.shape)
    ]


def checked(entry, computations="", **settings):
    module = read(entry, computations)
    compilation, arguments = compiled(module, **settings), drawn(module)
    got, want = core.run(compilation.program, compilation.design, arguments), interpreter.run(module, arguments)
    assert_same(*([x.astype(np.float64) + 0 for x in results] for results in (got, want)))
    return compilation


def product(stored, element, rows, outputs, inputs, *, group=0, offset=False, transposed=False, total="f32"):
    """Rows times weights of `outputs` × `inputs`, with a scale for each `group` of inputs."""
    axis = int(not transposed)
    flat = f"{inputs},{outputs}" if transposed else f"{outputs},{inputs}"
    lines = [f"x = {element}[{rows},{inputs}] parameter(0)", f"q = {stored}[{flat}] parameter(1)"]
    lines.append(f"w = {element}[{flat}] convert(q)")
    if group:
        count = inputs // group
        split = f"{count},{group},{outputs}" if transposed else f"{outputs},{count},{group}"
        shared, axes = (f"{count},{outputs}", "0,2") if transposed else (f"{outputs},{count}", "0,1")
        wide = f"{element}[{split}]"
        lines[-1] = f"g = {wide} reshape({element}[{flat}] convert(q))"
        factors = [("s", f"bf16[{shared}] parameter(2)"), ("z", f"{stored}[{shared}] parameter(3)")]
        for name, given in factors[: 1 + offset]:
            lines.append(f"{name} = {wide} broadcast({element}[{shared}] convert({given})), dimensions={{{axes}}}")
        steps = f"{wide} subtract(g, z)" if offset else "g"
        lines.append(f"w = {element}[{flat}] reshape({wide} multiply({steps}, s))")
    lines.append(
        f"y = {total}[{rows},{outputs}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{{axis}}}"
    )
    return ";".join(lines)


STREAMED = {
    "int8": product("s8", "f32", 1, 256, 256),
    "int8 by bf16, by channel, turned": product("s8", "bf16", 1, 512, 128, group=128, transposed=True),
    "int4 in groups": product("s4", "f32", 1, 256, 512, group=64),
    "int4 with offsets, two rows": product("u4", "f32", 2, 256, 512, group=128, offset=True),
    "int4 in groups, turned": product("s4", "f32", 1, 512, 256, group=64, transposed=True),
    "a sum that is cut into blocks": product("s4", "f32", 1, 64, 11008, group=128),
    "a long sum of a prime number of groups": product("s4", "bf16", 1, 64, 67 * 128, group=128),
    "int2 by int8": product("s2", "s8", 1, 512, 512, total="s32"),
    "bf16 by f32": product("bf16", "f32", 3, 128, 256),
}


@pytest.mark.parametrize("entry", STREAMED.values(), ids=STREAMED)
def test_narrow_weights_cross_the_bus_once(entry):
    compilation = checked(entry)
    sizes = {role: sum(e.bytes for e in compilation.program.entries if e.role is role) for role in Role}
    assert not commands(compilation, Contract)
    assert sizes[Role.WORKSPACE] == 0
    assert compilation.cycles < 1.5 * sizes[Role.ARGUMENT] / 16 + 1000


@pytest.mark.parametrize(
    "entry",
    [
        product("s4", "f32", 1, 331, 101),
        product("s4", "f32", 1, 330, 102, group=6),
        product("s8", "f32", 2, 331, 101, transposed=True),
        product("s4", "bf16", 1, 330, 105, group=35, offset=True, transposed=True),
    ],
    ids=["odd rows", "half words", "odd columns", "odd groups"],
)
def test_sizes_that_are_no_whole_words(entry):
    checked(entry)


def test_many_rows_keep_the_engine():
    assert commands(compiled(read(product("s8", "f32", 32, 256, 128))), Contract)


@pytest.mark.parametrize("element", ["s4", "u2", "f4e2m1fn"])
@pytest.mark.parametrize("dims", [(1, 1), (3, 3), (5, 8)], ids=str)
def test_packed_arguments_and_results(element, dims):
    (rows, columns), shape = dims, f"{element}[{dims[0]},{dims[1]}]"
    program = checked(f"""x = {shape} parameter(0); i = s32[] parameter(1)
      turned = {element}[{columns},{rows}] transpose(x), dimensions={{1,0}}
      row = {element}[1,{columns}] dynamic-slice(x, i, i), dynamic_slice_sizes={{1,{columns}}}
      sum = {shape} add(x, x)
      t = tuple(x, turned, row, sum, f32[{rows},{columns}] convert(x))""").program
    assert program.entries[0].bytes == -(-rows * columns * program.arguments[0].shape.type.bits // 8)


def test_rows_are_gathered_from_a_packed_table_in_place():
    compilation = checked("""table = s4[4096,64] parameter(0); rows = s32[3,1] parameter(1)
      found = s4[3,64] gather(table, rows), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,64}
      y = f32[3,64] convert(found)""")  # noqa: E501
    assert compilation.cycles < 1500
