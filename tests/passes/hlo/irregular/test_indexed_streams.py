"""Gathers and scatters that a kernel runs at an index a cycle."""

import pytest
from irregular_samples import checked, compiled, gather, scatter

from hlocc.ir.core.design import Source


@pytest.mark.parametrize("op", [gather, scatter])
@pytest.mark.parametrize(("element", "rows", "length"), [("s32", 131, 1), ("s8", 1171, 3), ("s16", 3000, 6)])
def test_repeated_and_stray_indices_are_right_in_the_smallest_scratchpad(op, element, rows, length):
    assert checked(op(element, rows, length), scratchpad_bytes=16_384).design.ports(Source.LOOKUP) == 1


@pytest.mark.parametrize("op", [gather, scatter])
def test_an_index_takes_about_a_cycle_however_many_there_are(op):
    short, long = (compiled(op("s32", rows, 1)).cycles for rows in (5000, 50_000))
    assert long < min(11 * short, 1.3 * 50_000)


@pytest.mark.parametrize("op", [gather, scatter])
def test_a_few_indices_get_no_hardware(op):
    assert not checked(op("s32", 8, 1)).design.ports(Source.LOOKUP)


def test_several_axes_become_one_index_which_is_clamped_or_dropped_by_each():
    text = """f { a = s32[] parameter(0)  b = s32[] parameter(1)  c = subtract(b, a) }
      ENTRY main { t = s32[9,7,2] parameter(0)  k = s32[600,2] parameter(1)
        g = s32[600,2] gather(t, k), offset_dims={1}, collapsed_slice_dims={0,1}, start_index_map={1,0},
          index_vector_dim=1, slice_sizes={1,1,2}
        s = scatter(t, k, g), update_window_dims={1}, inserted_window_dims={0,1}, scatter_dims_to_operand_dims={1,0},
          index_vector_dim=1, to_apply=f
        ROOT r = tuple(g, s) }"""
    assert checked(text, most=15).cycles < 600 * 8


def test_a_sum_of_gathered_rows_is_one_kernel():
    text = """add { a = s32[] parameter(0)  b = s32[] parameter(1)  c = add(a, b) }
      ENTRY main { t = s32[300,8] parameter(0)  k = s32[40,5] parameter(1)  zero = s32[] constant(0)
        g = s32[40,5,8] gather(t, k), offset_dims={2}, collapsed_slice_dims={0}, start_index_map={0},
          index_vector_dim=2, slice_sizes={1,8}
        r = s32[40,8] reduce(g, zero), dimensions={1}, to_apply=add }"""
    (kernel,) = checked(text).design.kernels
    assert kernel.reduction and kernel.count(Source.LOOKUP)


@pytest.mark.parametrize("combine", ["add(a, b)", "maximum(a, b)"])
def test_a_histogram_is_spread_over_copies_of_its_bins(combine):
    result = checked(scatter("s32", 2000, 1, table=10, combine=combine), most=30)
    assert any(
        i.opcode == "scatter" and i.array.size == 160 for c in result.module.computations for i in c.instructions
    )


def test_a_table_that_does_not_fit_is_updated_in_pieces():
    result = checked(scatter("s32", 3000, 1, table=2500), most=2600, scratchpad_bytes=16_384)
    assert result.cycles < 3000 * 10


@pytest.mark.parametrize(("element", "length", "table"), [("s32", 1, 2501), ("s8", 3, 2001)])
def test_a_table_that_does_not_fit_is_read_in_pieces(element, length, table):
    result = checked(gather(element, 2000, length, table), most=table + 100, scratchpad_bytes=16_384)
    assert result.design.ports(Source.LOOKUP)
    assert result.cycles < 2000 * 14


def test_a_table_of_many_pieces_is_read_by_the_sequencer():
    assert not compiled(gather("s32", 3000, 1, table=20_000), scratchpad_bytes=16_384).design.ports(Source.LOOKUP)


def test_a_budget_with_no_room_for_a_stream_leaves_the_indices_to_the_sequencer():
    assert not checked(gather("s32", 100, 1), dsps=3).design.ports(Source.LOOKUP)
