"""The passes from HLO as it was read to optimised HLO, in their order."""

from collections.abc import Callable, Collection
from dataclasses import replace

from hlocc.ir.hlo.module import Module
from hlocc.passes.manager import Pass
from hlocc.support.collector import collector_paused
from hlocc.support.errors import Error
from hlocc.targets.target import Target

from .constants.as_parameters import constants_as_parameters
from .constants.keep_constants import hide_constants
from .constants.share_constants import share_constants
from .control.batch_loop_dots import batch_loop_dots
from .control.hoist_invariants import hoist_invariants
from .control.simplify_control import simplify_control
from .desugar import desugar
from .dynamic import block_rows, bound_dimensions, pad_to_bounds
from .fold_into_contractions import fold_into_contractions
from .fold_scales import fold_scales
from .irregular.replicate_tables import replicate_tables
from .irregular.split_tables import split_tables
from .move_reshapes import move_reshapes
from .normalize.drop_layouts import drop_layouts
from .normalize.flatten_tuples import flatten_tuples
from .normalize.inline import inline_calls
from .normalize.remove_markers import remove_markers
from .plugged_in import run_plugins
from .quantized import find_integer_arithmetic, make_tables, narrow_arithmetic
from .simplify import simplify
from .split_sums import split_sums
from .stream_weights import stream_weights, widen_constants

__all__ = ["PASSES", "HloPass", "bound_dimensions", "constants_as_parameters", "optimize"]


HloPass = Pass[Module, Target]


def _pass(name: str, summary: str, run: Callable[[Module], Module]) -> HloPass:
    """A pass that is the same for every target."""
    return Pass(name, summary, lambda module, target: run(module))


def _tidied(step: HloPass) -> HloPass:
    """The pass, followed by simplification of whatever it has made."""

    def run(module: Module, target: Target) -> Module:
        changed = step.run(module, target)
        return module if changed is module else simplify_control(simplify(changed, target), target)

    return replace(step, run=run)


def _desugar(module: Module, target: Target) -> Module:
    desugared = desugar(module, target)
    return module if desugared is module else flatten_tuples(inline_calls(desugared))


PASSES: tuple[HloPass, ...] = (
    _pass("drop-layouts", "spell out bitcasts, then drop layouts and copies", drop_layouts),
    _pass("remove-markers", "remove sharding, barriers and collectives of one device", remove_markers),
    _pass("inline", "inline calls and fusions", inline_calls),
    _pass("flatten-tuples", "give loops and conditionals flat tuples", flatten_tuples),
    _pass("pad-to-bounds", "turn dynamic shapes into static ones, with sizes and masks", pad_to_bounds),
    Pass("simplify", "apply identities, fold constants, merge equal values, remove dead code", simplify),
    Pass("simplify-control", "trim loops and conditionals; decide tests on counters", simplify_control),
    _tidied(Pass("plug-ins", "run the passes that the setting `passes` names", run_plugins)),
    Pass("make-tables", "turn gathers from small constants into lookup tables", make_tables),
    _tidied(Pass("desugar", "rewrite operations into those that the device has", _desugar)),
    Pass("widen-constants", "convert the large constants that are best stored wide", widen_constants),
    Pass("find-integers", "find the integer products and fixed point under quantised layers", find_integer_arithmetic),
    _tidied(_pass("hoist-invariants", "move out of loops what never changes", hoist_invariants)),
    _tidied(_pass("batch-loop-dots", "multiply all of a loop's inputs before it", batch_loop_dots)),
    _tidied(Pass("replicate-tables", "spread a histogram's updates over copies of its bins", replicate_tables)),
    Pass("move-reshapes", "move reshapes out from between operations that can fuse", move_reshapes),
    Pass("fold-into-contractions", "fold views into dots and convolutions", fold_into_contractions),
    Pass("fold-scales", "fold batch norms and constant scales into weights", fold_scales),
    _tidied(Pass("block-rows", "loop over a dynamic dimension, as far as its real size", block_rows)),
    Pass("split-sums", "sum long runs of floats in blocks, so that their error grows as a tree's", split_sums),
    Pass("split-tables", "index a large table one piece at a time", split_tables),
    Pass("narrow", "give requantisations, 8-bit functions and stored values their narrowest form", narrow_arithmetic),
    _pass("stream-weights", "convert and scale narrow weights inside a product of a few rows", stream_weights),
    _pass("share-constants", "store once a large constant that is used in several shapes", share_constants),
)

Observer = Callable[[HloPass, Module, Module], None]


def optimize(
    module: Module,
    target: Target,
    *,
    stop_after: str | None = None,
    observe: Observer | None = None,
    keep_constants: Collection[str] = (),
) -> Module:
    """Runs the passes on a verified module, up to and including the one named `stop_after`.

    `observe` is called after each, with the module before and after it. The constants named in
    `keep_constants` keep their names and values, and nothing is concluded from those values.

    The entry's parameters and result keep their shapes. In the result, side effects run in the order in
    which their computation lists them, and there are no control edges.
    """
    names = [step.name for step in PASSES]
    if stop_after is not None and stop_after not in names:
        raise Error(f"there is no pass named {stop_after}; the passes are {', '.join(names)}")
    shown = module
    module, reveal = hide_constants(module, keep_constants)
    with collector_paused():
        for step in PASSES:
            module = step.run(module, target)
            if observe:
                before, shown = shown, reveal(module)
                observe(step, before, shown)
            if step.name == stop_after:
                break
    return reveal(module)
