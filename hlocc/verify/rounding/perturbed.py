"""An interpreter that moves each rounded result at random within its error bound: Monte Carlo arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from hlocc.ir.hlo import numbers
from hlocc.ir.hlo.interpreter import STEP_LIMIT, Feeds, Interpreter
from hlocc.ir.hlo.module import Instruction
from hlocc.ir.hlo.opcodes import OPCODES
from hlocc.ir.hlo.ops.base import Meaning, Step, Value
from hlocc.ir.hlo.types import Array, type_of
from hlocc.ir.hlo.values import flatten, unflatten

from . import bounds
from .quantisation import Variation, quantises

_ALGORITHM_ULPS = 8
_FOREIGN_FUNCTIONS = 4
"""How much less accurate than hlocc's another implementation's functions may be."""


@dataclass(frozen=True)
class Noise:
    """The settings of one rerun.

    `gain` multiplies every error bound. With a `bias` of 1 or -1, sums and functions all err away from zero or
    towards it. `dither` is how many of its steps a conversion or a narrow float may be off, where its operand has
    already been through such a step; or `everywhere`. `foreign` allows what other implementations do: rougher
    functions, 16-bit floats that are kept in a wider type, and narrow sums that are not.
    """

    seed: int
    gain: float = 1
    bias: int = 0
    dither: float = 0
    everywhere: bool = False
    foreign: bool = False


def _perturbing(meaning: Meaning, step: Step) -> Value:
    return cast(Perturbed, step.context).compute(meaning, step)


_MAY_ROUND = bounds.ARITHMETIC | bounds.FUNCTIONS | bounds.CONTRACTIONS | bounds.REDUCTIONS | bounds.SCATTERS
_MAY_ROUND |= bounds.ALGORITHMS | bounds.TO_INTEGRAL | {"convert", "abs", "sign", "custom-call"}


class Perturbed(Interpreter):
    opcodes = OPCODES | {
        name: replace(opcode, meaning=partial(_perturbing, opcode.meaning))
        for name, opcode in OPCODES.items()
        if name in _MAY_ROUND
    }

    def __init__(
        self,
        noise: Noise,
        feeds: Feeds | None = None,
        operands: Mapping[Instruction, Variation] | None = None,
        steps: int = STEP_LIMIT,
    ) -> None:
        """Starts a rerun. `operands` are the `quantised_operands`; `steps` the loop iterations without noise."""
        super().__init__(feeds, min(8 * steps + 1000, STEP_LIMIT))
        self._noise, self._operands, self._random = noise, operands or {}, np.random.default_rng(noise.seed)
        self._patience = 2 * steps + 16  # A loop that waits for a fixed point ends only once the noise does.
        self._reordered = False

    def compute(self, meaning: Meaning, step: Step) -> Value:
        instruction, name = step.instruction, bounds.operation(step.instruction)
        if self.steps > self._patience:
            return meaning(step)
        if not bounds.may_vary(instruction):
            if name in bounds.REDUCTIONS:
                return self._in_any_order(meaning, step)
            return self._quantised(meaning, step) if quantises(instruction) else meaning(step)
        if name in bounds.ALGORITHMS:
            return self._algorithm(meaning, step)
        arrays = [numbers.precise(x) for x in step.arrays]
        exact = bounds.in_double(step, arrays)
        has_reducer = name in bounds.REDUCTIONS | bounds.SCATTERS
        narrow = self._noise.foreign and has_reducer and bounds.is_narrow(step.result.type)
        if has_reducer and bounds.reducer_of(instruction) is np.multiply:
            bound = bounds.of_product(step, exact, narrow_partials=narrow)
        elif has_reducer or name in bounds.CONTRACTIONS:
            # A scale may be folded into the weights, and then even a contraction of whole numbers rounds.
            may_be_exact = name not in bounds.CONTRACTIONS or self._noise.gain == 1
            bound = bounds.of_sum(step, arrays, exact, may_be_exact=may_be_exact, narrow_partials=narrow)
        else:
            bound = bounds.of_elementwise(step, exact)
            bound = bound * _FOREIGN_FUNCTIONS if self._noise.foreign and name in bounds.FUNCTIONS else bound
        return self._moved(step, exact, bound)

    def jitter(self, x: Array, ulps: float) -> Array:
        """An array with each float moved by up to so many ULP, times the gain."""
        element = type_of(x.dtype)
        if not bounds.is_inexact(element):
            return x
        wide = numbers.precise(x)
        share = self._noise.gain * ulps * bounds.epsilon(bounds.working_type(element))
        share = max(share, bounds.epsilon(element))
        moved = wide + share * np.abs(wide) * self._unit(wide)
        return numbers.rounded(np.where(np.isfinite(wide) & (wide != 0), moved, wide), element)

    def _quantised(self, meaning: Meaning, step: Step) -> Value:
        """Perturbs a conversion, or a rounding to a whole number. An operand that it leaves unchanged gets no noise."""
        name, dither = step.instruction.opcode, self._dither(step.instruction)
        may_be_fixed_point = name in bounds.TO_INTEGRAL and self._operands.get(step.instruction)
        if not (dither or may_be_fixed_point):
            return meaning(step)
        x = numbers.precise(step.arrays[0])
        if name in bounds.TO_INTEGRAL:
            reach = dither + self._noise.gain * bounds.FIXED_POINT_ERROR * (2 * x != np.rint(2 * x))
        else:
            reach = dither * bounds.spacing(x, step.result.type)
        x = np.where(x == flatten(meaning(step))[0].astype(np.float64), x, x + reach * self._unit(x))
        return numbers.convert(bounds.in_double(step, [x]) if name in bounds.TO_INTEGRAL else x, step.result.type)

    def _algorithm(self, meaning: Meaning, step: Step) -> Value:
        """Perturbs a backward-stable algorithm, which gives nearly the right result for nearly the right operands."""
        operands = [self.jitter(x, _ALGORITHM_ULPS) for x in step.arrays]
        results = flatten(meaning(replace(step, values=operands)))
        if step.instruction.opcode == "fft" and self._noise.gain > 1:
            results = [self._spoiled(x) for x in results]
        return unflatten(step.instruction.shape, (self.jitter(x, _ALGORITHM_ULPS) for x in results))

    def _spoiled(self, x: Array) -> Array:
        """Varies a spectrum where it is not finite. Which parts become NaN depends on the algorithm."""
        real, imag = self._random.choice([np.nan, np.nan, np.inf, -np.inf], (2, *x.shape)).astype(x.real.dtype)
        return np.where(np.isfinite(x), x, numbers.make_complex(real, imag) if x.dtype.kind == "c" else real)

    def _in_any_order(self, meaning: Meaning, step: Step) -> Value:
        """Reduces in a random order. A custom reducer rounds at each step, so order matters even in a narrow type."""
        outer, self._reordered = self._reordered, True
        try:
            return meaning(step)
        finally:
            self._reordered = outer

    def _dither(self, instruction: Instruction) -> float:
        noise, element = self._noise, instruction.array.type
        if noise.dither and (noise.everywhere or self._operands.get(instruction) is Variation.STEPS):
            return noise.dither
        kept_wide = noise.foreign and (element.bits == 16 or (noise.dither > 0 and instruction.opcode != "convert"))
        return float(bounds.is_narrow(element) and (self._reordered or kept_wide))

    def _moved(self, step: Step, exact: Array, bound: Array) -> Array:
        noise, element, name = self._noise, step.result.type, step.instruction.opcode
        reach = noise.gain * bound
        if bounds.is_narrow(element) and (dither := self._dither(step.instruction)):
            reach = reach + dither * bounds.spacing(exact, element) * (numbers.rounded(exact, element) != exact)
        biased = noise.bias and name not in bounds.ARITHMETIC and not element.is_complex
        unit = noise.bias * np.sign(exact) if biased and not bounds.is_narrow(element) else self._unit(exact)
        moved = np.where((reach > 0) & np.isfinite(exact), exact + reach * unit, exact)
        if noise.gain > 1:
            moved = self._with_open_choices(step, moved)
        return numbers.rounded(moved, element)

    def _with_open_choices(self, step: Step, x: Array) -> Array:
        """Varies the results that are implementation-defined for reasons other than rounding."""
        name, heads = step.instruction.opcode, self._random.random(x.shape) < 0.5
        if step.arrays[0].dtype.kind == "c" and not all(np.isfinite(y).all() for y in (x, *step.arrays)):
            wild = self._random.choice([0, 1, np.inf, np.nan], x.shape)  # There are no common rules for infinities.
            return np.where(np.isfinite(x) & (x != 0), x, np.where(heads, wild, x))
        if x.dtype.kind == "c":
            return numbers.make_complex(*(self._with_any_sign(part, zeros=True) for part in (x.real, x.imag)))
        if name == "convolution" and not np.isfinite(numbers.native(step.arrays[1])).all():
            unpadded = self._unit(x) * np.inf ** self._random.integers(2)  # Padding may be skipped, or multiplied.
            x = np.where(np.isnan(x) & heads, unpadded, x)
        return self._with_any_sign(x, zeros=name not in bounds.ARITHMETIC | bounds.FUNCTIONS)

    def _with_any_sign(self, x: Array, *, zeros: bool) -> Array:
        sign = self._unit(x) if self._noise.seed % 4 else self._noise.seed % 8 - 2
        return np.where(np.isnan(x) | (zeros & (x == 0)), np.copysign(x, sign), x)

    def _unit(self, like: Array) -> Array:
        """Uniform noise from -1 to 1, in both parts of a complex number."""
        real = self._random.uniform(-1, 1, like.shape)
        return real + 1j * self._random.uniform(-1, 1, like.shape) if like.dtype.kind == "c" else real
