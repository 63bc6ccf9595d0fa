"""Nests that share their rows run block by block, and no others do."""

import pytest
from kernel_samples import checked, commands, softmax
from pass_checks import read

from hlocc.ir.core.program import Copy, Launch, While, statements

X = "s32[131,120]"
CENTRED = f"""x = {X} parameter(0); zero = s32[] constant(0)
    sum = reduce(x, zero), dimensions={{1}}, to_apply=sum_s32
    sums = {X} broadcast(sum), dimensions={{0}}; centred = subtract(x, sums)
    """


def chains(compilation):
    """The launches in each loop that has no loop inside it."""
    bodies = (list(statements(loop.body)) for loop in commands(compilation, While))
    return [sum(isinstance(s, Launch) for s in body) for body in bodies if not any(isinstance(s, While) for s in body)]


@pytest.mark.parametrize(
    ("dims", "axis", "launches"),
    [((128, 128), 1, 4), ((131, 77), 1, 4), ((5, 29, 64), 2, 4), ((32, 512), 0, 4), ((100, 200), 0, 5)],
)
def test_a_softmax_crosses_the_bus_once_each_way(dims, axis, launches):
    """A block of few columns is summed in two steps."""
    found = checked(softmax(*dims, axis=axis), rtol=1e-5, memory="ideal")
    assert chains(found) == [launches]
    assert len(commands(found, Copy)) == 2


@pytest.mark.parametrize("scratchpad_bytes", [32_768, 65_536])
def test_blocks_shrink_with_the_scratchpad(scratchpad_bytes):
    found = checked(softmax(301, 50), rtol=1e-5, scratchpad_bytes=scratchpad_bytes)
    assert chains(found) == [4]
    assert len(commands(found, Copy)) == 2


def test_values_that_are_needed_later_are_kept_whole():
    module = read(f"""{CENTRED} top = reduce(centred, zero), dimensions={{1}}, to_apply=max_s32
        best = reduce(centred, zero), dimensions={{0}}, to_apply=max_s32; all = tuple(sum, centred, top, best)""")
    assert chains(checked(module))


def test_an_index_follows_the_block():
    module = read(f"""{CENTRED} row = {X} iota(), iota_dimension=0; column = {X} iota(), iota_dimension=1
        a = multiply(centred, row); b = add(a, column)""")
    assert chains(checked(module)) == [2]


def test_an_unrelated_nest_goes_ahead_of_the_chain():
    module = read(f"""{CENTRED} top = reduce(centred, zero), dimensions={{1}}, to_apply=max_s32
        g = s32[120,3] parameter(1); gain = reduce(g, zero), dimensions={{1}}, to_apply=sum_s32
        gains = {X} broadcast(gain), dimensions={{1}}; tops = {X} broadcast(top), dimensions={{0}}
        a = multiply(centred, gains); b = add(a, tops)""")
    assert chains(checked(module)) == [4]


@pytest.mark.parametrize("rows", [131, 132])
def test_rows_that_are_updated_in_place_are_not_done_twice(rows):
    x = f"s32[{rows},120]"
    state = f"(s32[], {x})"
    loop = f"""more {{ s = {state} parameter(0); n = get-tuple-element(s), index=0
            c = compare(n, s32[] constant(3)), direction=LT }}
        step {{ s = {state} parameter(0); n = get-tuple-element(s), index=0; x = get-tuple-element(s), index=1
            top = reduce(x, s32[] constant(0)), dimensions={{1}}, to_apply=max_s32
            tops = {x} broadcast(top), dimensions={{0}}; y = add(x, tops)
            t = tuple(s32[] add(n, s32[] constant(1)), y) }}"""
    entry = f"x = {x} parameter(0); w = while({state} tuple(s32[] constant(0), x)), condition=more, body=step"
    checked(read(entry, loop))


@pytest.mark.parametrize(
    "other_rows",
    [
        "y = s32[128] reverse(sum), dimensions={0}; ys = s32[128,128] broadcast(y), dimensions={0}",
        "ys = s32[128,128] broadcast(sum), dimensions={1}",
        "y = pad(sum, zero), padding=-1_1; ys = s32[128,128] broadcast(y), dimensions={0}",
    ],
    ids=["reversed", "transposed", "shifted"],
)
def test_a_row_that_needs_another_waits_for_it(other_rows):
    module = read(f"""x = s32[128,128] parameter(0); zero = s32[] constant(0)
        sum = reduce(x, zero), dimensions={{1}}, to_apply=sum_s32; {other_rows}; z = subtract(x, ys)""")
    assert not chains(checked(module))


def test_small_arrays_are_left_whole():
    assert not chains(checked(softmax(8, 32), rtol=1e-5))


def test_a_loop_s_state_that_can_stay_on_the_chip_is_not_copied_block_by_block():
    state, x = "(s32[], s32[10000])", "s32[10000]"
    loop = f"""more {{ s = {state} parameter(0); n = get-tuple-element(s), index=0; trips = s32[] constant(7)
          ROOT less = compare(n, trips), direction=LT }}
        step {{ s = {state} parameter(0); n = get-tuple-element(s), index=0; x = get-tuple-element(s), index=1
          square = multiply(x, x); y = add(square, x); z = xor(y, square); one = s32[] constant(1); m = add(n, one)
          ROOT next = tuple(m, z) }}"""
    entry = f"""x = {x} parameter(0); zero = s32[] constant(0); start = tuple(zero, x)
        end = while(start), condition=more, body=step; y = get-tuple-element(end), index=1; z = negate(y)"""
    assert chains(checked(read(entry, loop), kernel_ops=1))[-1] == 3
