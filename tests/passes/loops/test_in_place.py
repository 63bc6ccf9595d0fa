"""A loop that changes a little of a large array does not copy it."""

import numpy as np
import pytest
from pass_checks import assert_same

from hlocc.frontend.hlo.text_parser import parse_module
from hlocc.ir.core import interpreter as machine
from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.types import S4
from hlocc.passes.compile import compile_module
from hlocc.targets.target import Target

STATE = "(s32[], s32[4096])"


@pytest.mark.parametrize("source", ["n", "s32[] subtract(n, s32[] constant(3))"], ids=["itself", "overlapping"])
def test_a_window_is_updated_in_place(source):
    module = parse_module(f"""
      more {{ s = {STATE} parameter(0)  n = get-tuple-element(s), index=0
        c = compare(n, s32[] constant(100)), direction=LT }}
      step {{ s = {STATE} parameter(0)  n = get-tuple-element(s), index=0  x = get-tuple-element(s), index=1
        old = dynamic-slice(x, {source}), dynamic_slice_sizes={{8}}
        y = dynamic-update-slice(x, s32[8] multiply(old, old), n)
        t = tuple(s32[] add(n, s32[] constant(1)), y) }}
      ENTRY main {{ x = s32[4096] parameter(0)
        w = while({STATE} tuple(s32[] constant(0), x)), condition=more, body=step }}""")
    compiled, x = compile_module(module, Target(lanes=4)), np.arange(4096, dtype=np.int32) * 2 + 3
    np.testing.assert_array_equal(
        machine.run(compiled.program, compiled.design, [x])[1], interpreter.run(module, [x])[1]
    )
    one_copy = 4096 // 4
    assert compiled.cycles < 100 * one_copy / 5


DONATING = "HloModule m, input_output_alias={ {0}: (0, {}, may-alias), {1}: (1, {}, may-alias) }\n"
UPDATE = "dynamic-update-slice({}, s32[4] parameter(2), s32[] constant(7))"


@pytest.mark.parametrize(
    ("results", "shared"),
    [
        (f"{UPDATE.format('a')}, b", [True, True]),
        (f"{UPDATE.format('a')}, a", None),
        (f"{UPDATE.format('b')}, a", [False, False]),
        (f"{UPDATE.format('a')}, s32[900] add(a, b)", [False, False]),
        ("b, a", [False, False]),
    ],
    ids=["a row", "the old value too", "crossed", "read afterwards", "swapped"],
)
def test_a_donated_argument_is_updated_in_place_if_nothing_needs_its_old_value(results, shared):
    module = parse_module(
        f"{DONATING}ENTRY e {{ a = s32[900] parameter(0) b = s32[900] parameter(1) t = tuple({results}) }}"
    )
    compiled = compile_module(module, Target())
    program, arguments = compiled.program, [np.arange(900, dtype=np.int32), -np.arange(900, dtype=np.int32)]
    arguments += [np.int32([1, 2, 3, 4])] * (len(program.arguments) - 2)
    np.testing.assert_array_equal(machine.run(program, compiled.design, arguments), interpreter.run(module, arguments))
    assert shared in (None, [a.entry == r.entry for a, r in zip(program.arguments, program.results, strict=False)])


@pytest.mark.parametrize("at", [-1, 5, 4096])
def test_rows_of_a_packed_cache_are_updated_in_place(at):
    module = parse_module("""HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }
      ENTRY e { cache = s4[2,2048,6] parameter(0)  rows = s4[2,1,6] parameter(1)  at = s32[] parameter(2)
        new = s4[2,2048,6] dynamic-update-slice(cache, s4[2,1,6] negate(rows), at, at, at)
        seen = s4[2,2,6] slice(new), slice={[0:2], [4:6], [0:6]}
        t = tuple(new, s8[2,2,6] convert(seen)) }""")
    compiled, rng = compile_module(module, Target()), np.random.default_rng(0)
    arguments = [*(rng.integers(-8, 8, (2, n, 6), np.int8).astype(S4.dtype) for n in (2048, 1)), np.int32(at)]
    assert_same(machine.run(compiled.program, compiled.design, arguments), interpreter.run(module, arguments))
    assert compiled.cycles < 2 * 2048 * 3 / 16 + 200


def test_a_loop_keeps_a_copy_of_a_donated_argument_that_passes_through():
    state = "(s32[], s32[8], s32[8])"
    module = parse_module(f"""{DONATING}
      more {{ s = {state} parameter(0)  n = get-tuple-element(s), index=0
        c = compare(n, s32[] constant(5)), direction=LT }}
      step {{ s = {state} parameter(0)  n = get-tuple-element(s), index=0
        x = get-tuple-element(s), index=1  y = get-tuple-element(s), index=2
        some = dynamic-slice(y, n), dynamic_slice_sizes={{2}}
        t = tuple(s32[] add(n, s32[] constant(1)), s32[8] dynamic-update-slice(x, some, n), y) }}
      ENTRY main {{ a = s32[8] parameter(0)  b = s32[8] parameter(1)
        w = while({state} tuple(s32[] constant(0), a, b)), condition=more, body=step
        x = get-tuple-element(w), index=1  t = tuple(x, b) }}""")
    compiled, arguments = compile_module(module, Target()), [np.arange(8, dtype=np.int32), np.int32([1, 3, -1, 5] * 2)]
    assert_same(machine.run(compiled.program, compiled.design, arguments), interpreter.run(module, arguments))
