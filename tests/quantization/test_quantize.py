"""`hlocc.quantize`, on small models whose results in floats are the judge."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlocc
from hlocc.frontend.read import read
from hlocc.ir.hlo.interpreter import run
from hlocc.quantization.calibration import Statistics

EXAMPLES = Path(__file__).parents[2] / "examples"


def normal(*dims, seed=0):
    return np.random.default_rng([seed, *dims]).normal(size=dims).astype(np.float32)


def conv(x, seed=0, channels=4, **options):
    kernel = normal(3, 3, x.shape[-1] // options.get("feature_group_count", 1), channels, seed=seed) / 4
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), **options)


def dense(x, seed=0, units=4):
    return x @ normal(x.shape[-1], units, seed=seed) + normal(units, seed=seed)


def pool(x, start, combine):
    return lax.reduce_window(x, start, combine, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def text_of(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text()


def instructions(text):
    return [i for computation in read(text)[0].module.computations for i in computation.instructions]


def error_of(text, function, x):
    """On an input that calibration has not seen, against JAX."""
    (got,), wanted = run(read(text)[0].module, [x]), np.asarray(jax.jit(function)(x))
    assert got.dtype == wanted.dtype
    got, wanted = got.astype(np.float32), wanted.astype(np.float32)
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


BETWEEN_LAYERS = {
    "batch norm and ReLU6": lambda y: jnp.clip((y - normal(4)) * normal(4, seed=1) / 0.5 + 1, 0, 6),
    "residuals": lambda y: jax.nn.relu(conv(y, 1) - conv(y, 2) + jax.nn.relu(y) + y),
    "scale after a clamp": lambda y: -jnp.minimum(jax.nn.relu(y) * normal(4), 1),
    "max pool": lambda y: pool(y, -jnp.inf, lax.max),
    "average pool": lambda y: pool(jax.nn.relu(y), 0.0, lax.add) / 9,
    "swish": jax.nn.silu,
    "leaky ReLU": jax.nn.leaky_relu,
    "squeeze and excite": lambda y: y * jax.nn.sigmoid(dense(y.mean((1, 2))))[:, None, None],
    "concatenation": lambda y: jnp.concatenate([jnp.pad(y, ((0, 0),) * 3 + ((1, 0),), constant_values=2), y * 3], -1),
    "movement": lambda y: jnp.maximum(y[:, ::-1], y.transpose(0, 2, 1, 3))[:, 1:],
    "depthwise": lambda y: conv(y, feature_group_count=4),
    "two activations": lambda y: jnp.einsum("bhwc,bhvc->bhwv", y, conv(y, 1)),
}


@pytest.mark.parametrize("between", BETWEEN_LAYERS.values(), ids=BETWEEN_LAYERS)
def test_what_lies_between_layers_runs_in_integers(between):
    def model(x):
        return dense(between(conv(x)))

    x = 0.8 * normal(2, 6, 6, 3)  # Past the range of the samples, values saturate.
    text = hlocc.quantize(text_of(model, x), [normal(24, *x.shape)])
    assert error_of(text, model, x) < 0.04
    to_floats = [i for i in instructions(text) if i.opcode == "convert" and i.array.type.is_float]
    assert len(to_floats) == 1
    assert all(i.array.type.is_integer for i in instructions(text) if i.opcode in ("dot", "convolution"))


def attention(x):
    y = dense(x, 1, 8)
    y = y + jax.nn.softmax(dense(y, 2) @ dense(y, 3).T / 30) @ y
    return dense((y - y.mean(-1, keepdims=True)) * lax.rsqrt(y.var(-1, keepdims=True) + 1e-5))


def recurrence(x):
    return lax.scan(lambda h, row: (jnp.tanh(dense(h) / 4 + dense(row, 1) / 4), None), jnp.zeros((1, 4)), x[:, None])[0]


@pytest.mark.parametrize(
    ("model", "in_floats"),
    [
        (attention, {"exponential", "rsqrt"}),
        (recurrence, {"tanh"}),
        (lambda x: jax.nn.sigmoid(normal(3, 6) @ x.astype(jnp.bfloat16).astype(jnp.float32)), {"logistic"}),
        (lambda x: x.astype(jnp.float16) @ normal(5, 3).astype(np.float16), set()),
    ],
)
def test_the_rest_stays_in_floats(model, in_floats):
    x = normal(6, 5)
    text = hlocc.quantize(text_of(model, x), {"arg0": normal(40, *x.shape)})
    assert error_of(text, model, x) < 0.04
    found = {i.opcode for i in instructions(text) if str(i.shape).startswith("f")}
    assert found & {"dot", "exponential", "logistic", "rsqrt", "tanh"} == in_floats


def test_the_digits_lose_at_most_a_point():
    digits, case = np.load(EXAMPLES / "digits.npz"), np.load(EXAMPLES / "cnn_digits.npz")
    images, labels = digits["images"][:960].reshape(-1, 8, 8, 8, 1) / np.float32(16), digits["labels"][:960]
    weights = [case[f"arg{number}"] for number in range(1, 7)]
    samples = {f"arg{n}": array for n, array in enumerate([images[:40], *weights])} | {"labels": labels[:320]}
    text = hlocc.quantize(EXAMPLES / "cnn_digits.hlo", samples)
    assert "calibrated on 30 samples" in text and re.search(r"out1: .* accuracy \d+.*% in floats", text)

    def accuracy(model, *others):
        module = read(model)[0].module
        return np.mean(np.ravel([run(module, [batch, *others])[0].argmax(-1) for batch in images[40:]]) == labels[320:])

    assert accuracy(text) >= accuracy(EXAMPLES / "cnn_digits.hlo", *weights) - 0.01 > 0.95


def test_the_report_is_of_samples_that_were_not_calibrated_on():
    """Each sample is in turn far larger than the rest. It is clipped only if it was held out."""
    model, errors = text_of(dense, normal(50, 5)), []
    for odd in range(4):
        samples = normal(4, 50, 5) * np.float32([30 if n == odd else 1 for n in range(4)])[:, None, None]
        errors.append(float(re.search(r"out0: error ([\d.]+)%", hlocc.quantize(model, [samples]))[1]))
    assert sum(error > 60 for error in errors) == 1


def test_the_worst_layer_is_named_and_can_be_kept_in_floats():
    def model(x):
        with jax.named_scope("first"):
            y = dense(x, units=2) * np.float32([1000, 1])
        with jax.named_scope("uneven"):
            return y @ np.float32([[0.001, 0.002], [1, -1]]).repeat(2, 1) + jnp.sin(y[:, 1:])

    source, samples = jax.jit(model).lower(x := normal(6, 5)).as_text(debug_info=True), [normal(20, 6, 5)]
    text = hlocc.quantize(source, samples)
    assert re.search(r"lose the most.*\n.*uneven.*\n.*first", text)
    better = hlocc.quantize(source, samples, keep_float=["*uneven*"])
    assert "Left in floats, as it was asked for" in better
    assert error_of(better, model, x) < 0.02 < error_of(text, model, x)


def test_a_layer_that_no_sample_reaches_stays_in_floats():
    def model(x):
        return lax.cond(x.sum() > 1e6, lambda: dense(x, 1), lambda: dense(x, 2))

    text = hlocc.quantize(text_of(model, normal(6, 5)), [normal(8, 6, 5)])
    assert "Quantised 1 of 2 layers" in text and "as no sample reached it" in text


def test_a_rare_outlier_is_clipped_and_a_full_range_is_not():
    def span(values):
        (statistics := Statistics()).add(values, to_mean=False)
        return statistics.grid.values(np.array([-128, 127]))

    np.testing.assert_allclose(span(np.arange(256) / 255), [0, 1], atol=1e-6)
    assert span(np.append(normal(1_000_000), 30))[1] < 20


@pytest.mark.parametrize(
    ("bits", "group", "least", "most"), [(8, None, 0.004, 0.01), (4, None, 0.11, 0.15), (4, 8, 0.06, 0.11)]
)
def test_weights_alone_need_no_samples(bits, group, least, most):
    table = normal(50, 64)

    def model(tokens):
        shared = jnp.asarray(table)
        return jnp.einsum("td,vd->tv", shared[tokens][:, ::-1], shared)

    tokens = np.arange(20, dtype=np.int32)
    text = hlocc.quantize(text_of(model, tokens), weights_only=True, bits=bits, group=group)
    assert least < error_of(text, model, tokens) < most
    large = [str(i.shape) for i in instructions(text) if i.opcode == "constant" and i.array.size >= table.size]
    assert large == [f"s{bits}[50,64]"]


@pytest.mark.parametrize(("bits", "most"), [(8, 0.02), (4, 0.15)])
@pytest.mark.parametrize(
    ("element", "peak"), [(jnp.float16, 2e-5), (jnp.float16, 65504), (jnp.float8_e4m3fn, 0.2), (jnp.float8_e4m3fn, 448)]
)
def test_weights_keep_their_values_at_both_ends_of_a_narrow_range(element, peak, bits, most):
    weights = normal(32, 64)
    weights = (weights / abs(weights).max(0) * peak).astype(element)
    x = np.eye(32).astype(element)
    model = text_of(lambda x: jnp.dot(x, weights, preferred_element_type=jnp.float32), x)
    (got,) = run(read(hlocc.quantize(model, weights_only=True, bits=bits))[0].module, [x])
    wanted = weights.astype(np.float32)
    assert np.linalg.norm(got - wanted) < most * np.linalg.norm(wanted)


def test_weights_that_are_given_leave_the_signature():
    model = """
    ENTRY main {
      both = (f32[2,3], f32[3,4]) parameter(0)
      bias = f32[2,4] parameter(1)
      x = f32[2,3] get-tuple-element(both), index=0
      w = f32[3,4] get-tuple-element(both), index=1
      y = f32[2,4] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT z = f32[2,4] add(y, bias)
    }"""
    x, w, bias = normal(2, 3), normal(3, 4), normal(2, 4)
    module = read(hlocc.quantize(model, {"arg1": w}, weights_only=True))[0].module
    np.testing.assert_allclose(run(module, [x, bias])[0], x @ w + bias, atol=0.03)


MATMUL = """
ENTRY main {
  x = f32[2,3] parameter(0)
  w = f32[3,4] parameter(1)
  ROOT y = f32[2,4] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""
X, W = normal(8, 2, 3), normal(3, 4)


@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        (None, {}, "calibration needs samples"),
        ([X], {}, "lacks arg1 (w), a f32[3,4]; it holds arg0"),
        ([X[0], W], {}, "every argument has the model's own shape"),
        ([X[:, 0, :2], W], {}, "arg0 has the dimensions [8, 2], and must have [2, 3] for a weight, or [N, 2, 3]"),
        ([X[:0], W], {}, "arg0 has the dimensions [0, 2, 3]"),
        ([X, normal(7, 3, 4)], {}, "the numbers of samples differ: 8 in arg0, 7 in arg1"),
        ([X * np.nan, W], {}, "arg0 holds NaN"),
        ([X, W * np.inf], {}, "y: its weights are not all finite"),
        ({"x": X, "w": W, "labels": np.zeros(7)}, {}, "labels must hold numbers for each of the 8 samples"),
        ({"x": X, "w": W, "labels": np.zeros((8, 3))}, {}, "the labels fit no output"),
        ([X, W], {"keep_float": ["z"]}, "no layer is named z; the first are y"),
        ([X, W], {"bits": 4}, "4 bits and groups are for weights alone"),
        (None, {"weights_only": True}, "y: neither operand is a constant"),
        (None, {"weights_only": True, "bits": 4.0}, "bits must be a whole number"),
        (X, {}, "samples must be a path, a dictionary of arrays or a list of them"),
    ],
)
def test_a_refusal_names_the_cause(samples, options, words):
    with pytest.raises(hlocc.Error, match=re.escape(words)):
        hlocc.quantize(MATMUL, samples, **options)
