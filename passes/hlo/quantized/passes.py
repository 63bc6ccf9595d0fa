"""The passes on quantised arithmetic. Each leaves alone a module that has no integers of 8 bits or fewer."""

from contextlib import suppress

import numpy as np

from hlocc.ir.hlo.module import Computation, Instruction, Module
from hlocc.ir.hlo.ranges import Ranges, has_range
from hlocc.ir.hlo.types import S8, U8
from hlocc.passes.hlo.move_reshapes import move_reshapes
from hlocc.passes.hlo.simplify import simplify
from hlocc.passes.hlo.simplify.engine import RULES
from hlocc.passes.hlo.simplify.rules import Rules, Site
from hlocc.passes.hlo.support.device import CONTRACTIONS, map_device_computations
from hlocc.passes.hlo.support.patterns import is_byte, value_of
from hlocc.targets.target import Target

from . import movement, tables
from .float_chains import fixed_point, rounding_of
from .functions import Function, Obstacle, known, single_input
from .integer_chains import unify_requantizations
from .narrowing import narrow_factors, narrow_storage, sum_under
from .products import integer_sum, is_sum
from .small_functions import replace_small_functions

requantizing, summing = Rules(), Rules()


def make_tables(module: Module, target: Target) -> Module:
    opcodes = ("gather",) if target.architecture == "core" else ("gather", "dynamic-slice")
    if not any(i.opcode in opcodes and value_of(i.operands[0]) is not None for i in _instructions(module)):
        return module
    return simplify(module, target, Rules(RULES, tables.rule))


def find_integer_arithmetic(module: Module, target: Target) -> Module:
    """Rewrites quantised arithmetic in integers. Requantisations go first, while they can see which sums round."""
    if not any(map(is_byte, _instructions(module))):
        return module
    if any(
        i.opcode == "convert" and i.array.type.is_float != i.operands[0].array.type.is_float
        for i in _instructions(module)
    ):
        module = move_reshapes(simplify(module, target, Rules(RULES, movement.rule)), target)
        module = simplify(module, target, Rules(RULES, requantizing))
    return simplify(module, target, Rules(RULES, summing, requantizing))


def narrow_arithmetic(module: Module, target: Target) -> Module:
    """Narrows multipliers and stored values. It runs last, since simplification would fold its conversions away."""
    if not any(map(is_byte, _instructions(module))):
        return module
    ranges, is_restricted = Ranges(), bool(target.host_ops) or target.device_ops is not None

    def narrow(computation: Computation) -> Computation:
        computation = unify_requantizations(replace_small_functions(computation, ranges, target), ranges, target)
        return computation if is_restricted else narrow_storage(narrow_factors(computation, ranges), ranges)

    return map_device_computations(module, narrow)


def _instructions(module: Module) -> list[Instruction]:
    return [i for computation in module.computations for i in computation.instructions]


@requantizing("convert", "clamp", "maximum", "minimum")
def requantize_in_fixed_point(b: Site, i: Instruction) -> Instruction | None:
    with suppress(Obstacle):
        if (rounding := rounding_of(i, b.ranges)) and i.array.size:
            return fixed_point(b, i, rounding, b.ranges)
    return None


@requantizing("convert")
def requantize_before_pooling(b: Site, i: Instruction) -> Instruction | None:
    """f(max(x)) = max(f(x)), for an f that never falls and an x that is never NaN, as in any fixed-point form."""
    pool = single_input(i) if is_byte(i) else None
    if not pool or not movement.is_plain_max_pool(pool) or not pool.array.type.is_float:
        return None
    f = Function.of(i, [pool])
    least, most = f(np.array([-np.inf, np.inf])).ravel()
    early = requantize_in_fixed_point(b, f.applied(b, pool.operands[:1])) if least < most else None
    return early and movement.max_pool(b, pool, early)


@summing(*CONTRACTIONS, "reduce", "reduce-window")
def sum_integers(b: Site, i: Instruction) -> Instruction | None:
    if not is_sum(i) or not all(x.array.size for x in (i, *i.operands)):
        return None
    if i.opcode not in CONTRACTIONS and not i.array.type.is_float:
        return None
    if all(map(has_range, i.operands)):
        is_unsigned = all(b.ranges[x].fits(U8) for x in i.operands) and not all(
            b.ranges[x].fits(S8) for x in i.operands
        )
        if is_unsigned or not has_range(i) or all(x.array.type.bits <= 8 for x in i.operands):
            return None
    with suppress(Obstacle):
        return integer_sum(b, i, b.ranges).converted(b, i)
    return None


@summing("add", "subtract")
def join_integer_biases(b: Site, i: Instruction) -> Instruction | None:
    """(sum ± c) ± d = sum + (± c ± d), which takes a zero point's correction into the bias."""
    biased, d = i.operands
    total = sum_under(biased)
    if not total or total is biased or (outer := known(d)) is None or (inner := known(c := biased.operands[1])) is None:
        return None
    if (outer + inner).size > max(outer.size, inner.size):
        return None
    return b.op("add", total, b.op(i.opcode, c if biased.opcode == "add" else b.op("negate", c), d))
