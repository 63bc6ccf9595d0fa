"""What a model becomes at an interval and in a budget, and what is refused."""

import numpy as np
import pytest
from pipeline_samples import TRANSPOSE, dense, design_of, module, pipeline, reducer, residual, scatter, weights

import hlocc
from hlocc.ir.pipeline.design import Memory

MATRIX = weights(16, 16, most=127)


def estimate(text, interval=None, **settings):
    return pipeline(text, interval, **settings).summary["estimate"]


def test_zeros_and_powers_of_two_cost_nothing():
    (stage,) = design_of(dense(np.diag([1, 2, 0, 64])), 1).stages
    assert stage.logic.datapath.circuit.cells == ()


def test_a_float_weight_of_zero_takes_no_multiplier():
    assert estimate(dense([[0, 3], [0, 0], [5, 0]], "f32", "f32"), 1)["luts"] < 400


def test_a_longer_interval_shares_the_multipliers():
    products = [estimate(dense(MATRIX), interval)["dsps"] for interval in (1, 16, 256)]
    assert products[:2] == [0, 16] and products[2] <= 2
    assert estimate(dense(MATRIX), 16, dsps=5)["dsps"] == 5


def test_float_multipliers_keep_to_the_budget_of_dsps():
    text = module("x = f32[3] parameter(0)\n ROOT y = f32[3] multiply(x, x)")
    assert [estimate(text, 1, dsps=dsps)["dsps"] for dsps in (0, 3, 100)] == [0, 3, 6]


def test_with_no_interval_it_takes_the_least_that_fits_and_says_why():
    assert estimate(dense(MATRIX))["interval"] == 1
    executable = pipeline(dense(MATRIX), luts=1500, dsps=0)
    found = executable.summary["estimate"]
    assert found["luts"] <= 1500 and found["interval"] > 8
    assert "the least that was found to fit" in executable.manifest.decisions[0].reason
    with pytest.raises(hlocc.Error, match=r"LUTs of 1,470; set a longer interval"):
        pipeline(dense(MATRIX), found["interval"] // 2, luts=1500, dsps=0)


def test_what_fits_at_no_interval_is_refused():
    with pytest.raises(hlocc.Error, match=r"however far it is folded, m takes .* use architecture=core"):
        pipeline(dense(MATRIX), luts=20)


def test_many_weights_go_to_block_ram_unless_there_is_none():
    text = dense(weights(40, 32, most=127))
    assert estimate(text, 2000)["memory_bits"] > 0
    assert estimate(text, 2000, memory_bits=0)["memory_bits"] == 0


def test_an_image_streams_through_line_buffers_and_its_skip_connection_waits_for_one_line():
    conv, add = design_of(residual(6, 20), 120).stages
    assert conv.inputs[0].reader.taps == (0, 1, 2, 20, 21, 22, 40, 41, 42)
    depths = {port.stream: port.depth for port in add.inputs}
    assert depths[conv.name] == 0 and 21 < depths["arg0"] <= 21 + conv.latency + 1


def test_a_transpose_is_read_from_ram():
    (stage,) = design_of(TRANSPOSE, 360).stages
    assert isinstance(stage.inputs[0].reader, Memory)


@pytest.mark.parametrize(("size", "interval", "lanes"), [(12, 5, 3), (4034, 1000, 5), (7, 100, 1), (7, 1, 7)])
def test_a_port_is_as_wide_as_the_interval_needs(size, interval, lanes):
    text = module(f"x = s16[{size}] parameter(0)\n ROOT y = s16[{size}] negate(x)")
    port = {"lanes": lanes, "beat_bytes": 2 * lanes, "beats": -(-size // lanes)}
    assert pipeline(text, interval).summary["streams"] == {"arg0": port, "out0": port}


LOOP = """
more { n = s32[] parameter(0)\n limit = s32[] constant(9)\n ROOT less = pred[] compare(n, limit), direction=LT }
next { n = s32[] parameter(0)\n ROOT twice = s32[] add(n, n) }"""
INDEXED = (
    "x = f32[9] parameter(0)\n n = s32[] parameter(1)\n ROOT part = f32[2] dynamic-slice(x, n), dynamic_slice_sizes={2}"
)
SORT = "x = s8[4000] parameter(0)\n ROOT ranked = s8[4000] sort(x), dimensions={0}, to_apply=less"
LESS = "less { a = s8[] parameter(0)\n b = s8[] parameter(1)\n ROOT c = pred[] compare(a, b), direction=LT }"
WINDOW = """x = s32[30000,1] parameter(0)\n z = s32[] constant(0)
ROOT wide = s32[20001,1] reduce-window(x, z), window={size=10000x1}, to_apply=add"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            module("x = s32[] parameter(0)\n ROOT loop = s32[] while(x), condition=more, body=next", LOOP),
            "loop .* loop",
        ),
        (module(SORT, LESS), r"ranked \(sort\) has no streaming form: .* too long to unroll"),
        (scatter("subtract(a, b)"), r"y \(scatter\) .* must take turns"),
        (module(INDEXED), r":5: part \(dynamic-slice\) has no streaming form: its addresses depend on data"),
        (module("x = f32[<=4] parameter(0)\n ROOT y = f32[<=4] negate(x)"), "x .* its shape is dynamic"),
        (module("x = c64[4] parameter(0)\n ROOT y = f32[4] real(x)"), "x .* complex numbers"),
        (module("x = f32[0] parameter(0)\n ROOT y = f32[0] negate(x)"), "x .* no elements"),
        (module("ROOT y = f32[] constant(1)"), "lacks an argument"),
        (module(WINDOW, reducer("add", "s32", "add")), "wide is past the limit"),
    ],
)
def test_what_has_no_streaming_form_is_refused_by_name(text, cause):
    with pytest.raises(hlocc.Error, match=f"{cause}.*use architecture=core"):
        pipeline(text)


def test_settings_of_the_other_architecture_are_refused():
    with pytest.raises(hlocc.Error, match="interval is a setting of architecture=pipeline"):
        hlocc.compile(TRANSPOSE, interval=4)
    with pytest.raises(hlocc.Error, match="weights in logic"):
        pipeline(dense(MATRIX), keep_constants=["w"])
