"""Compares the outputs of a run with the reference's, and with the values that the user expects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hlocc.ir.hlo.module import Module
from hlocc.ir.hlo.types import Array

from .compare import Comparison, Tolerance, compare
from .rounding.spread import Arrays, Explanation, distance, explain
from .stimulus import Item, Trial, by_name, rerun

REFERENCE = "the reference"


@dataclass(frozen=True)
class Expected:
    """Outputs that another implementation computed. `origin` names it, and None is for what it does not give.

    An item of its `outfeed` may have only the first of its arrays.
    """

    origin: str
    results: Sequence[Array] | None = None
    outfeed: Sequence[Item] | None = None


@dataclass(frozen=True)
class Checker:
    """Checks a run against `wanted`, the reference's run of `module`. `tolerances` are the user's, by result.

    The outfeed takes the tolerance of the first result.
    """

    module: Module
    wanted: Trial
    tolerances: Sequence[Tolerance] = ()

    def agrees(self, got: Trial) -> bool:
        return not any(comparison.mismatch for comparison in self.check(got))

    def passed_by_zeros(self) -> list[str]:
        """The outputs that are not zero, and yet lie within the user's tolerance of it."""
        sizes = {name: (x, distance(x, np.zeros_like(x))) for name, x in self.wanted.outputs.items()}
        return [
            name for name, (x, size) in sizes.items() if size.any() and (size <= self._tolerance(name).given(x)).all()
        ]

    def check(self, got: Trial, others: Sequence[Expected] = ()) -> list[Comparison]:
        """The comparisons with the reference, and then those with each of `others`."""
        ours, reference = got.outputs, self.wanted.outputs
        comparisons, theirs = _comparable(got, Expected(REFERENCE, self.wanted.results, self.wanted.outfeed))
        found = self._explain(ours, theirs, ours, foreign=False)
        comparisons += [compare(name, REFERENCE, ours[name], theirs[name], found[name]) for name in theirs]
        for other in others:
            unlike, theirs = _comparable(got, other)
            theirs = {name: want for name, want in theirs.items() if name in found}
            comparisons += unlike
            for name, own in self._explain(ours, theirs, theirs, foreign=True).items():
                # A value that rounding explains says nothing for a run that is itself too far from the reference.
                close = distance(ours[name], theirs[name]) <= self._tolerance(name).given(theirs[name])
                drift = np.where(found[name].explained & ~close, distance(ours[name], reference[name]), 0)
                allowed = own.allowed + drift
                both = replace(own, explained=close | own.explained & found[name].explained, allowed=allowed)
                comparisons.append(compare(name, other.origin, ours[name], theirs[name], both))
        return comparisons

    def _explain(self, ours: Arrays, theirs: Arrays, suspects: Arrays, *, foreign: bool) -> dict[str, Explanation]:
        """Where the user's tolerance does not decide, rounding must lead from the reference to the `suspects`."""
        reference, given, excusable, candidates = self.wanted.outputs, {}, {}, {}
        for name, want in theirs.items():
            error, tolerance = distance(ours[name], want), self._tolerance(name)
            given[name], excusable[name] = tolerance.given(want), error <= tolerance.most_earned(want)
            candidates[name] = np.where((error > given[name]) & excusable[name], suspects[name], reference[name])
        found = explain(candidates, reference, partial(rerun, self.module, self.wanted, foreign=foreign))
        return {
            name: replace(own, explained=own.explained & excusable[name], allowed=np.maximum(own.allowed, given[name]))
            for name, own in found.items()
        }

    def _tolerance(self, name: str) -> Tolerance:
        number = name.removeprefix("out")
        return self.tolerances[int(number) if number.isdecimal() else 0] if self.tolerances else Tolerance()


def _comparable(got: Trial, expected: Expected) -> tuple[list[Comparison], dict[str, Array]]:
    """The mismatches of what has another shape than in the run, and the rest by name."""
    origin, outfeed, ours, unlike = expected.origin, expected.outfeed, got.outputs, []
    if outfeed is not None:
        pairs = (pair for items in zip(got.outfeed, outfeed, strict=False) for pair in zip(*items, strict=False))
        whole = origin != REFERENCE or [*map(len, got.outfeed)] == [*map(len, outfeed)]
        if len(got.outfeed) != len(outfeed) or not whole or any(a.dtype != b.dtype for a, b in pairs):
            cause = f"the outfeed gave {len(got.outfeed)} items, unlike the {len(outfeed)} that {origin} has"
            unlike.append(Comparison("outfeed", origin, 0, 0.0, cause))
            outfeed = None
    theirs = by_name(expected.results or (), outfeed or ())
    for name, want in list(theirs.items()):
        if ours[name].shape != want.shape:
            cause = f"{name} has the dimensions {list(ours[name].shape)}, but {origin} has {list(want.shape)}"
            unlike.append(Comparison(name, origin, want.size, 0.0, cause))
            del theirs[name]
    return unlike, theirs
