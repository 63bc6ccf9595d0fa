"""The ways to fuse a module, from the fastest to the smallest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from hlocc.ir.arith.operators import Operator, supports
from hlocc.ir.core.compilation import Resources
from hlocc.ir.core.datapath import literal_bits
from hlocc.ir.core.plan import Arithmetic
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.passes.hlo.desugar.core import ARITHMETIC
from hlocc.passes.hlo.fuse import OpClass, Policy
from hlocc.passes.hlo.irregular.tables import most_table_bytes
from hlocc.passes.hlo.support.device import (
    CONTRACTIONS,
    arithmetic_of,
    device_instructions,
    multiplications,
    streams_weights,
)
from hlocc.targets.logic import operator_area
from hlocc.targets.target import Target

from .objective import weight

_WORTH_AN_ENGINE = 2048
"""Multiply-accumulates. Fewer take a kernel only some hundreds of cycles."""
_WORTH_SHARING = 100
"""LUTs. A smaller operator costs about as much as one more kernel does."""
_LAUNCH_ELEMENTS = 64
"""The elements that a kernel could take in the time that one more launch costs."""
_STEPS = ((1 / 50, 6), (1 / 8, 6), (1 / 2, 4), (1, 3))
"""How much of the time that all cuts would cost each step spends, and the inputs that it leaves a kernel."""


def fusing_all(module: Module, target: Target, kept: frozenset[str]) -> Policy:
    selects = all(
        opcode not in target.host_ops and (target.device_ops is None or opcode in target.device_ops)
        for opcode in ("compare", "select")
    )
    return Policy(
        target.kernel_ops,
        engine=_engine_for(module),
        kept=kept,
        table_bytes=most_table_bytes(target),
        recurrences=True,
        selects=selects,
    )


def fusing_nothing(full: Policy) -> Policy:
    return replace(full, ops=1, inputs=3, table_bytes=0, recurrences=False)


def fusing_less(module: Module, target: Target, full: Policy) -> Iterator[Policy]:
    """Each sets more operators apart, beginning with those that free the most area for the cycles that it costs."""
    costs, sizes = _cuts(module, target)
    kinds = sorted(costs, key=lambda kind: costs[kind] / sizes[kind])
    spent = list(accumulate(costs[kind] for kind in kinds))
    policies = (
        replace(
            full,
            apart=frozenset(kind for kind, total in zip(kinds, spent, strict=True) if total <= share * spent[-1]),
            inputs=inputs,
            recurrences=share < 1,
        )
        for share, inputs in _STEPS
    )
    yield from (policy for policy in dict.fromkeys(policies) if policy != full and full.ops > 1)


def _cuts(module: Module, target: Target) -> tuple[dict[OpClass, int], dict[OpClass, float]]:
    """For the operators that are worth sharing: the time that it costs to set them apart, and their area."""
    costs: dict[OpClass, int] = defaultdict(int)
    sizes: dict[OpClass, float] = defaultdict(float)
    counts: Counter[OpClass] = Counter()
    for i, runs in device_instructions(module.entry):
        if i.opcode in ARITHMETIC and (size := _operator_weight(i, target)) >= _WORTH_SHARING:
            kind = OpClass.of(i)
            costs[kind] += runs * (kind.elements + _LAUNCH_ELEMENTS)
            sizes[kind] += size
            counts[kind._replace(elements=0)] += 1
    return {kind: cost for kind, cost in costs.items() if counts[kind._replace(elements=0)] > 1}, sizes


def _operator_weight(i: Instruction, target: Target) -> float:
    scalars = (operand.operands[0] if operand.opcode == "broadcast" else operand for operand in i.operands)
    literals = tuple(None if scalar.array.rank else literal_bits(scalar) for scalar in scalars)
    size = operator_area(Operator.of(i, literals), target.pipeline_mhz, target.family)
    return weight(Resources(size.luts, size.flip_flops, size.dsps))


def _engine_for(module: Module) -> Arithmetic | None:
    work: Counter[Arithmetic] = Counter()
    for i, runs in device_instructions(module.entry):
        if i.opcode in CONTRACTIONS and not streams_weights(i):
            element, total = arithmetic = arithmetic_of(i)
            if element.bits >= 8 and supports("multiply", (element, element), total):
                work[arithmetic] += runs * multiplications(i)
    return next((arithmetic for arithmetic, count in work.most_common(1) if count >= _WORTH_AN_ENGINE), None)
