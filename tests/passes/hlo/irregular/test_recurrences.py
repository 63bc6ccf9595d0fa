"""Loops that become one kernel with feedback, and loops that must not."""

import pytest
from irregular_samples import checked, compiled, recurrence

LEAK = "m = multiply(s, w)  next = add(m, x)  y = negate(next)"
OLD_STATE = "y = xor(s, x)  next = add(s, i)"
NO_STATE = "next = add(s, zero)  y = multiply(x, x)"
ROTATION = """turned = s32[2] dot(w, s), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  both = s32[2] broadcast(x), dimensions={}  next = add(turned, both)
  first = s32[1] slice(next), slice={[1:2]}  y = s32[] reshape(first)"""
DELAY = """head = s32[5,1] reshape(x)  rest = s32[5,2] slice(s), slice={[0:5], [0:2]}
  next = s32[5,3] concatenate(head, rest), dimensions={1}
  out = s32[5,1] slice(s), slice={[0:5], [2:3]}  y = s32[5] reshape(out)"""

CLAMPED = """two = s32[2] dynamic-slice(xs, i), dynamic_slice_sizes={2}  one_on = s32[1] slice(two), slice={[1:2]}
  y = s32[] reshape(one_on)  next = subtract(y, s)"""
BRANCHES = "square { v = s32[] parameter(0)  r = multiply(v, v) }  minus { v = s32[] parameter(0)  r = negate(v) }  "


def scans(result):
    return any(kernel.reduction and kernel.reduction.scans for kernel in result.design.kernels)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("state", "step", "options"),
    [
        ("s32[]", LEAK, {}),
        ("s32[]", OLD_STATE, {}),
        ("s32[2]", ROTATION, {"extra": "s32[2,2]"}),
        ("s32[70]", LEAK, {"row": "70", "extra": "s32[70]"}),
        ("s32[5,3]", DELAY, {"row": "5"}),
    ],
)
def test_a_small_state_is_fed_back_in_one_kernel(state, step, options, reverse):
    assert scans(checked(recurrence(45, state, step, reverse=reverse, **options), scratchpad_bytes=16_384))


def test_the_state_outlives_the_tiles_of_a_long_input():
    assert scans(checked(recurrence(2500, "s32[]", "next = add(s, x)  y = negate(s)"), scratchpad_bytes=16_384))


def test_a_loop_with_no_state_is_elementwise():
    assert checked(recurrence(1000, "s32[]", NO_STATE)).cycles < 1500


def test_a_step_takes_the_latency_of_the_feedback_alone():
    """A product and a sum take three cycles. The negation comes after the feedback."""
    short, long = (compiled(recurrence(length, "s32[]", LEAK)).cycles for length in (10_000, 100_000))
    assert long < min(11 * short, 3.1 * 100_000)


@pytest.mark.parametrize(
    "step",
    [
        "old = s32[1] dynamic-slice(ys, s), dynamic_slice_sizes={1}  y = s32[] reshape(old)  next = add(y, x)",
        "far = s32[1] dynamic-slice(xs, s), dynamic_slice_sizes={1}  y = s32[] reshape(far)  next = add(y, i)",
    ],
    ids=["reads its own output", "takes an address from its state"],
)
def test_other_loops_stay_with_the_sequencer(step):
    assert not scans(checked(recurrence(20, "s32[]", step), most=25))


def test_a_window_that_is_clamped_at_the_end_is_not_taken_for_an_even_one():
    checked(recurrence(20, "s32[]", CLAMPED))


def test_tens_of_millions_of_steps_are_still_one_kernel():
    assert compiled(recurrence(2**24 + 1, "s32[]", LEAK)).cycles < 3.1 * 2**24


def test_a_window_that_is_clamped_only_after_very_many_steps_is_not_taken_for_an_even_one():
    assert not scans(compiled(recurrence(300_000, "s32[]", CLAMPED)))


@pytest.mark.parametrize(
    "choice",
    [
        "up = pred[] compare(x, s), direction=GT  next = s32[] conditional(up, x, s), true_computation=square, "
        "false_computation=minus",
        "next = s32[] conditional(x, s, s, w), branch_computations={square, minus, minus}",
    ],
    ids=["cond", "switch with indices out of range"],
)
def test_a_step_may_branch(choice):
    assert scans(checked(BRANCHES + recurrence(200, "s32[]", f"{choice}  y = add(next, s)"), most=6))


def test_a_device_with_no_select_keeps_its_branches():
    step = "next = s32[] conditional(x, s, w), branch_computations={square, minus}  y = add(next, s)"
    assert not scans(checked(BRANCHES + recurrence(20, "s32[]", step), most=6, host_ops=frozenset(["select"])))


def test_a_loop_in_a_branch_runs_only_when_that_is_taken():
    endless = """going { v = s32[] parameter(0)  z = s32[] constant(0)  c = pred[] compare(v, z), direction=NE }
      spin { v = s32[] parameter(0)  r = s32[] while(v), condition=going, body=minus }"""
    step = """most = s32[] constant(1000)  never = pred[] compare(x, most), direction=GT  y = add(s, x)
      next = s32[] conditional(never, w, y), true_computation=spin, false_computation=minus"""
    assert not scans(checked(BRANCHES + endless + recurrence(20, "s32[]", step)))


def test_kernel_ops_limits_a_recurrence():
    assert not scans(checked(recurrence(20, "s32[]", LEAK), kernel_ops=2))


def test_a_counter_may_wrap_in_steps_that_only_u64_holds():
    text = """test { p = (s32[], u64[], s32[], s32[30]) parameter(0)  i = s32[] get-tuple-element(p), index=0
        n = s32[] constant(20)  more = pred[] compare(i, n), direction=LT }
      body { p = (s32[], u64[], s32[], s32[30]) parameter(0)  i = s32[] get-tuple-element(p), index=0
        k = u64[] get-tuple-element(p), index=1  s = s32[] get-tuple-element(p), index=2
        xs = s32[30] get-tuple-element(p), index=3  one = s32[] constant(1)  less = u64[] constant(18446744073709551615)
        taken = s32[1] dynamic-slice(xs, k), dynamic_slice_sizes={1}  x = s32[] reshape(taken)
        j = add(i, one)  down = add(k, less)  next = subtract(x, s)  ROOT q = tuple(j, down, next, xs) }
      ENTRY main { xs = s32[30] parameter(0)  zero = s32[] constant(0)  k = u64[] constant(25)
        p = tuple(zero, k, zero, xs)  done = (s32[], u64[], s32[], s32[30]) while(p), condition=test, body=body
        ROOT s = s32[] get-tuple-element(done), index=2 }"""
    assert scans(checked(text))
