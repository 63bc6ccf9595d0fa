"""Runs a pipeline as `run` and `verify` do: one item alone, for its latency, and then many back to back."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from hlocc.backends.interface import Use
from hlocc.backends.streams import open_player, pipeline_of
from hlocc.executable import Executable
from hlocc.ir.hlo.ranges import Range
from hlocc.ir.hlo.types import Array, type_of
from hlocc.runtime.builds.manifest import PipelineManifest
from hlocc.runtime.memory import decode, encode
from hlocc.runtime.session import Stats
from hlocc.runtime.streams import Item
from hlocc.support.errors import DeviceError, Error

from .checker import Checker
from .compare import Comparison, Tolerance
from .stimulus import Trial, draw, reference

_MOST_ITEMS, _CYCLES = 32, 20_000
_LEAST_ITEMS = 4
"""The first and the last of a run of items are not like the rest, so to measure an interval takes this many."""
_LEAST_STRESSED_ITEMS, _MOST_STRESSED_ITEMS, _STRESSED_CYCLES = 2, 256, 2000
"""A stream may run for 100 cycles between two stalls, so a short run could meet none."""


@dataclass(frozen=True)
class StreamStats(Stats):
    """`cycles` is the latency of the item that ran alone. `interval` is measured on the `items` that followed it."""

    interval: int = 0
    items: int = 0


def item_count(manifest: PipelineManifest, *, stressed: bool) -> int:
    """How many items `verify` sends back to back."""
    if stressed:
        return max(min(_STRESSED_CYCLES // manifest.interval, _MOST_STRESSED_ITEMS), _LEAST_STRESSED_ITEMS)
    return max(min(_CYCLES // manifest.interval, _MOST_ITEMS), _LEAST_ITEMS)


def encoded(arguments: Sequence[Array], manifest: PipelineManifest) -> Item:
    return [encode(x, shape) for x, shape in zip(arguments, manifest.signature.inputs, strict=True)]


def decoded(results: Item, manifest: PipelineManifest) -> list[Array]:
    pairs = list(zip(results, manifest.signature.outputs, strict=True))
    if any(any(data[shape.bytes :]) for data, shape in pairs):
        raise DeviceError("the lanes after a result's last element are not zero")
    return [decode(data[: shape.bytes], shape) for data, shape in pairs]


def play_items(
    executable: Executable, on: str, use: Use, items: Sequence[Sequence[Array]], max_cycles: int | None
) -> tuple[list[Trial], StreamStats]:
    """The first item runs alone, and the others back to back."""
    manifest = pipeline_of(executable, on)
    assert manifest
    first, *others = (encoded(arguments, manifest) for arguments in items)
    with closing(open_player(executable, on, replace(use, launches=len(items)))) as player:
        alone = player.play([first])
        if (cycles := len(alone.span(0))) > (max_cycles or cycles):
            raise DeviceError(f"the pipeline ran past {max_cycles:,} cycles; --max-cycles sets that limit")
        together = player.play(others)
    results = [decoded(item, manifest) for item in (*alone.results, *together.results)]
    sent, received = (
        sum(shape.bytes for shape in shapes) for shapes in (manifest.signature.inputs, manifest.signature.outputs)
    )
    stats = StreamStats(cycles, 1, sent, received, cycles, interval=together.interval, items=len(others))
    return [Trial(arguments, (), got, ()) for arguments, got in zip(items, results, strict=True)], stats


def play_repeated(
    executable: Executable, on: str, use: Use, arguments: Sequence[Array], max_cycles: int | None
) -> tuple[Trial, StreamStats]:
    """Runs one item, and then a few copies of it to measure the interval."""
    (first, *copies), stats = play_items(executable, on, use, [arguments] * (1 + _LEAST_ITEMS), max_cycles)
    if any(a.tobytes() != b.tobytes() for copy in copies for a, b in zip(first.results, copy.results, strict=True)):
        raise DeviceError("the pipeline gives different results for the same item, alone and among others")
    return first, stats


def later_items(executable: Executable, first: Trial, count: int, seed: int) -> list[Trial]:
    """The reference's run of the items that follow the first: drawn ones, and in second place the first again.

    A pipeline's widths come from value ranges, so every other item spans all of its integer types.
    """
    trials, random = [], np.random.default_rng([seed, count])
    for number in range(count - 1):
        trials.append(first)
        with suppress(Error):  # A model that random inputs do not suit has only the given ones.
            trials[-1] = drawn = draw(executable.module, int(random.integers(1 << 31)))
            if number % 2 == 0 and any(type_of(x.dtype).is_integer for x in drawn.arguments):
                extreme = number % 4 == 2
                trials[-1] = reference(executable.module, [_widely(x, random, extreme) for x in drawn.arguments])
    return [trials[0], first, *trials[1:]]


def _widely(x: Array, random: np.random.Generator, extreme: bool) -> Array:
    """Integers like `x` from all of their type, or only from its two ends."""
    if not (element := type_of(x.dtype)).is_integer:
        return x
    found = Range.of_type(element)
    ends = np.array(found, np.int64 if found.signed else np.uint64)
    values = random.choice(ends, x.shape) if extreme else random.integers(*found, x.shape, ends.dtype, endpoint=True)
    return np.asarray(values).astype(x.dtype)


def later_mismatches(
    executable: Executable, wanted: Sequence[Trial], got: Sequence[Trial], tolerances: Sequence[Tolerance]
) -> list[Comparison]:
    """The comparisons of the first of those items that is wrong, if any is."""
    for number, (want, ours) in enumerate(zip(wanted, got, strict=True), 1):
        checker = Checker(executable.module, want, tolerances)
        if wrong := [c for c in checker.check(ours) if c.mismatch]:
            place = f"item {number} of {len(wanted)} sent back to back"
            return [replace(c, name=f"{c.name} of item {number}", mismatch=f"in {place}, {c.mismatch}") for c in wrong]
    return []
