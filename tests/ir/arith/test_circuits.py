"""Every circuit's evaluation against the reference interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from arith_samples import REAL_TYPES, operands_for, operators_on, special_values, to_bits

from hlocc.ir.arith.operators import Operator, circuit
from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.module import Instruction
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import (
    BF16,
    F4E2M1FN,
    F8E4M3FN,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    PRED,
    S4,
    S8,
    S16,
    S32,
    S64,
    U8,
    U32,
    U64,
)

APPROXIMATE = {
    *("atan2", "cbrt", "cosine", "erf", "exponential", "exponential-minus-one", "log", "log-plus-one"),
    *("logistic", "power", "rsqrt", "sine", "tan", "tanh"),
}
EVERYDAY_TYPES = [PRED, S4, S8, U8, S32, U32, U64, F8E4M3FN, F16, BF16, F32, F64]


def reference(op, operands):
    dims = operands[0].shape
    parameters = tuple(Instruction("x", "parameter", ArrayShape(element, dims)) for element in op.operands)
    return interpreter.evaluate(
        Instruction("y", op.opcode, ArrayShape(op.result, dims), parameters, op.attrs), operands
    )


def unsettled(op, got, wanted):
    """Where XLA itself is the judge, in test_operators.py: a result that rounds up out of the subnormals."""
    if op.result is F4E2M1FN:
        # It has no NaN, and either zero may stand for one.
        return (got.astype(np.float32) == 0) & (wanted.astype(np.float32) == 0)
    smallest = 2.0 ** (-1022 if op.result is F64 else -126)
    rounds = op.opcode in ("convert", "divide", "multiply")
    return rounds & (got == 0) & (np.abs(wanted.astype(np.float64)) == smallest)


def mismatches(op, count, want=reference):
    """Describes the first wrong result, if there is one."""
    operands = operands_for(op, count)
    ports = [operands[index] for index in op.ports.values()]
    got, wanted = np.atleast_1d(circuit(op).evaluate(*ports)), want(op, operands)
    mask = np.uint64(2**op.result.bits - 1)
    a, b = to_bits(got), to_bits(wanted) & mask
    distance = np.maximum(a, b) - np.minimum(a, b)
    if op.result.name.endswith("fnuz"):
        # With no -0, the neighbours of zero are on both sides.
        distance = np.where((a == 0) | (b == 0), (a | b) & 0x7F, distance)
    if op.result.is_float:
        # The reference rounds once more than we do in f32, and has errors of its own in f64.
        allowed = (4 if op.result is F64 else 1) if op.opcode in APPROXIMATE else 0
        nan_a, nan_b = (np.isnan(x.astype(np.float64)) for x in (got, wanted))
        wrong = np.where(nan_a | nan_b, nan_a != nan_b, distance > allowed) & ~unsettled(op, got, wanted)
    else:
        wrong = distance > 0
    return [
        f"{op.name}{[x[at] for x in operands]} is {got[at]}, not {wanted[at]} ({wrong.sum()} such)"
        for at in np.flatnonzero(wrong)[:1]
    ]


def check(ops, count, want=reference):
    with np.errstate(all="ignore"):
        problems = [problem for op in ops for problem in mismatches(op, count, want)]
    assert not problems, "\n".join(problems)


def with_literals(op, count, rng):
    """The operator with each operand in turn made a literal, and with all of them."""
    for _ in range(count):
        bits = [int(to_bits(rng.choice(special_values(element), 1))[0]) for element in op.operands]
        if rng.random() < 0.3:
            bits = [int(rng.integers(0, 2**element.bits, dtype=np.uint64)) for element in op.operands]
        yield replace(op, constants=tuple(bits))
        for index in range(len(bits) if len(bits) > 1 else 0):
            yield replace(op, constants=tuple(b if at == index else None for at, b in enumerate(bits)))


@pytest.mark.parametrize("element", EVERYDAY_TYPES, ids=str)
def test_every_op(element):
    check(operators_on(element), 1024 if element.bits == 64 else 8192)


@pytest.mark.long
@pytest.mark.parametrize("element", REAL_TYPES, ids=str)
def test_every_op_on_many_values(element):
    check(operators_on(element), 50_000 if element.bits == 64 else 2**20)


@pytest.mark.parametrize(
    ("op", "values", "by_xla"),
    [
        (Operator("multiply", (BF16, BF16), BF16), [0.000310898, 3.78039e-35], 0),
        (Operator("atan2", (F32, F32), F32), [2.3509886e-38, 2], 0),
        (Operator("convert", (F64,), F8E8M0FNU), [6.5e-39], 2.0**-126),
    ],
)
def test_results_beside_the_least_normal_number(op, values, by_xla):
    operands = [np.array([value], element.dtype) for value, element in zip(values, op.operands, strict=True)]
    assert [float(x[0]) for x in (np.atleast_1d(circuit(op).evaluate(*operands)), reference(op, operands))] == [
        by_xla
    ] * 2


@pytest.mark.parametrize("source", REAL_TYPES, ids=str)
def test_conversions(source):
    check((Operator("convert", (source,), result) for result in REAL_TYPES), 4096)


@pytest.mark.long
@pytest.mark.parametrize("source", REAL_TYPES, ids=str)
def test_conversions_of_many_values(source):
    check((Operator("convert", (source,), result) for result in REAL_TYPES), 2**18)


@pytest.mark.parametrize("element", [S8, U32, F32], ids=str)
def test_literal_operands(element):
    rng = np.random.default_rng(0)
    check((variant for op in operators_on(element) for variant in with_literals(op, 2, rng)), 512)


@pytest.mark.long
@pytest.mark.parametrize("element", REAL_TYPES, ids=str)
def test_many_literal_operands(element):
    rng = np.random.default_rng(1)
    check((variant for op in operators_on(element) for variant in with_literals(op, 6, rng)), 512)


@pytest.mark.parametrize("element", [S32, U32, S64], ids=str)
def test_division_by_a_literal(element):
    divisors = [0, 1, -1, 2, 3, 7, -7, 10, 641, 1000, 2**31, 2**31 - 1]
    opcodes = ["divide", "remainder"]
    check((Operator(o, (element,) * 2, element, constants=(None, d)) for o in opcodes for d in divisors), 1024)


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        (S8, S8, S16),
        (S8, S8, S32),
        (U8, S8, S32),
        (S4, S8, S32),
        (S32, S32, S64),
        (BF16, BF16, F32),
        (F16, F16, F32),
    ],
    ids=str,
)
def test_widening_product(a, b, result):
    def widened(op, operands):
        return reference(Operator("multiply", (result,) * 2, result), [x.astype(result.dtype) for x in operands])

    check([Operator("multiply", (a, b), result)], 2**16, widened)
