"""Quantises a model from its source to its report."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hlocc.driver import keywords
from hlocc.driver.models import read_model
from hlocc.driver.options import Options, Source
from hlocc.frontend.hlo.printer import print_module
from hlocc.ir.hlo.module import Module
from hlocc.ir.hlo.verifier import verify
from hlocc.support.errors import Error

from .calibration import calibrate
from .integer_form import in_integers
from .layers import find_layers
from .preparation import prepared, require_quantizable
from .regions import integer_instructions
from .report import Report, measure
from .samples import Given, Samples, read_samples
from .weights import with_narrow_weights


@dataclass(frozen=True)
class Recipe:
    """How to quantise. `group` is the number of weights that share a scale, or None for a whole channel."""

    weights_only: bool = False
    bits: int = 8
    group: int | None = None
    keep_float: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.bits not in (4, 8):
            raise keywords.wrong("bits", "4 or 8", self.bits)
        if not self.weights_only and (self.bits != 8 or self.group):
            raise Error("4 bits and groups are for weights alone; add --weights-only")


def quantize(
    source: os.PathLike[str] | str | bytes,
    samples: os.PathLike[str] | str | Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    weights_only: bool = False,
    bits: int = 8,
    group: int | None = None,
    keep_float: Collection[str] = (),
    module: int | str | None = None,
    dims: Mapping[str, int] | None = None,
) -> str:
    """Quantises a float model to int8, and gives HLO text whose first comments report the cost.

    `samples` is an `.npz`, a dictionary of the same keys, or a list of the arguments. The keywords mirror the
    command line.
    """
    group = None if group is None else keywords.count("group", group)
    recipe = Recipe(weights_only, keywords.count("bits", bits), group, keywords.names("keep_float", keep_float))
    options = Options(module=module, dims=keywords.counts("dims", dims or {}))
    given = keywords.path("samples", samples) if isinstance(samples, str | os.PathLike) else samples
    return print_module(quantized(keywords.source(source), options, given, recipe)[0])


def quantized(source: Source, options: Options, given: Given, recipe: Recipe) -> tuple[Module, Report]:
    model = read_model(source, options).module
    require_quantizable(model)
    samples = read_samples(given, model, needed=not recipe.weights_only)
    original = prepared(model, samples.weights)
    layers = find_layers(original, recipe.keep_float)
    if recipe.weights_only:
        fitted, tried = Samples({}), samples
        result, layers = with_narrow_weights(original, layers, recipe.bits, recipe.group)
    else:
        fitted, tried = samples.split()
        statistics = calibrate(original, integer_instructions(original, layers), fitted.calls())
        result, layers = in_integers(original, layers, statistics)
    if all(layer.left_because for layer in layers):
        causes = "".join(f"\n  {layer.name}: {layer.left_because}" for layer in layers[:10])
        raise Error(f"{source}: there is no float dot or convolution that can be quantised{causes}")
    verify(result)
    report = measure(original, result, layers, fitted.count, tried)
    return replace(result, notes=(*model.notes, *report.lines())), report
