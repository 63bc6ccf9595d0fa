"""XLA's CPU back end as a judge of the reference, and where it is not fit to be one."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache

import numpy as np
from fuzz.programs import Declined, difference

from hlocc.frontend.hlo.printer import print_module
from hlocc.ir.hlo.interpreter import Interpreter
from hlocc.ir.hlo.module import post_order
from hlocc.ir.hlo.shapes import leaves
from hlocc.ir.hlo.types import F8E8M0FNU, PRED, Kind

# All but the first only make it compile sooner.
_XLA_FLAGS = (
    "--xla_allow_excess_precision=false --xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
    " --xla_cpu_parallel_codegen_split_count=1 --xla_llvm_disable_expensive_passes=true"
)
_REWRITES = "algsimp,constant_folding,convolution-canonicalization,dot-library-rewriter"
"""Passes of XLA's that should change no result."""
_SECOND_OPINIONS = {
    "with its default code generator": {"xla_cpu_use_fusion_emitters": True},
    "without its optional rewrites": {"xla_disable_hlo_passes": _REWRITES},
}


def _run_on_xla(text, arguments, overrides):
    os.environ["XLA_FLAGS"] = _XLA_FLAGS
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    import jax
    from jax.extend import backend
    from jaxlib import _hlo, _jax

    jax.config.update("jax_enable_x64", True)
    client = backend.get_backend("cpu")
    options = _jax.CompileOptions()
    options.env_option_overrides = list(overrides.items())
    try:
        computation = _hlo.XlaComputation(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
        module = _jax.mlir.xla_computation_to_mlir_module(computation)
        executable = client.compile_and_load(module, client.devices()[:1], options)
        return [np.asarray(result) for result in executable.execute([jax.device_put(x) for x in arguments])]
    except Exception as error:
        raise Declined(f"XLA: {str(error)[:160]}") from None


@cache
def _xla_process():
    """XLA ends its process when one of its checks fails."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jax", "jax.extend.backend", __name__])
    return ProcessPoolExecutor(1, context)


def _xla_lacks(i):
    """Whether XLA 0.10's CPU back end, or the way into it, is known to refuse an instruction or to get it wrong."""
    element = next((leaf.type for x in (*i.operands, i) for leaf in leaves(x.shape)), PRED)
    if i.opcode in ("gather", "scatter"):  # It finds bounds in the indices' type, and folds constant ones as signed.
        x, indices = i.operands[:2]
        narrow = indices.array.type.bits == 8 and max(x.array.dims) > 127
        return narrow or (indices.opcode == "constant" and indices.array.type.kind is Kind.UNSIGNED)
    return (
        i.opcode in ("asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh", "mulhi")
        or (i.opcode == "clamp" and element is PRED)
        or (i.opcode == "cbrt" and element.is_complex)
        or (
            i.opcode in ("reduce", "sort", "topk", "popcnt", "count-leading-zeros")
            and element.bits < 8
            and element is not PRED
        )
        or (i.opcode in ("sign", "abs") and element.kind is Kind.UNSIGNED)
        or (i.opcode in ("pad", "dynamic-slice", "select-and-scatter") and not i.array.rank)
        or (i.opcode in ("maximum", "minimum") and element.is_complex)
        or (i.opcode in ("dot", "convolution") and element.bits < 8)
    )


def xla_can_judge(case):
    return not case.oddities and not any(_xla_lacks(i) for c in case.module.computations for i in c.instructions)


def on_xla(case, settings):
    return _results(case)


def _results(case, **overrides):
    try:
        return _xla_process().submit(_run_on_xla, print_module(case.module), case.arguments, overrides).result()
    except BrokenProcessPool:
        _xla_process.cache_clear()
        raise Declined("XLA: crashed") from None


def excuse(case):
    """Why it is XLA's doing that it differs from the reference. None if that is not shown."""
    for how, overrides in _SECOND_OPINIONS.items():
        with suppress(Declined):
            if not difference(case, _results(case, **overrides), foreign=True):
                return f"differs from itself; {how}, it agrees"
    watchful = _Watchful()
    with np.errstate(all="ignore"):
        wanted = watchful.call(case.module.entry, case.arguments)
        if any(map(_sums_in_bytes, case.module.entry.instructions)) and _differ_only_in_nans(case, wanted):
            return "rounds an 8-bit sum at every step, so that it overflows or cancels elsewhere"
    return watchful.reason


def _sums_in_bytes(i):
    is_sum = i.opcode in ("reduce", "reduce-window", "scatter") and i.attrs.called[0].root.opcode == "add"
    return is_sum and i.array.type.is_float and i.array.type.bits <= 8


def _differ_only_in_nans(case, wanted):
    """Whether XLA agrees, but for the elements that are finite on one side alone."""
    pairs = zip(_results(case), wanted, strict=True)
    return not difference(case, [np.where(np.isfinite(x) == np.isfinite(y), x, y) for x, y in pairs], foreign=True)


class _Watchful(Interpreter):
    reason = None

    def evaluate(self, instruction, values):
        self.reason = self.reason or _known_error(instruction, values)
        return super().evaluate(instruction, values)


def _known_error(i, values):
    """What XLA gets wrong about an instruction on these values, whichever passes are on."""
    if i.opcode == "triangular-solve" and not np.isfinite(values[1]).all():
        return "solves by an inverse, whose zeros times an infinity or a NaN spoil other rows"
    if i.opcode == "convolution" and i.attrs.feature_group_count > 1 and not all(np.isfinite(x).all() for x in values):
        return "fills a grouped kernel with zeros, which times an infinity or a NaN spoil other groups"
    if i.opcode == "logistic" and i.array.type.bits < 32:
        return "computes a narrow logistic in its own type, where the exponential overflows"
    if (i.opcode == "iota" or (i.opcode == "convert" and np.any(values[0] == 0))) and i.array.type is F8E8M0FNU:
        return "makes 0 the least f8e8m0fnu where it folds the conversion, and NaN where it runs it"
    if i.opcode in ("dynamic-slice", "dynamic-update-slice"):
        for start, value in list(zip(i.operands, values, strict=True))[1 + (i.opcode != "dynamic-slice") :]:
            if _is_constant(start) and int(value) >= 2 ** (start.array.type.bits - 1):
                return "folds an unsigned constant start as if it were signed"
    return None


def _is_constant(instruction):
    return all(i.opcode != "parameter" for i in post_order([instruction]))
