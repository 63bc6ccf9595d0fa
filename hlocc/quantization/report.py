"""Measures what quantising has cost, by running both models on samples."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hlocc.ir.hlo import interpreter
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.ir.hlo.types import Array, storable
from hlocc.support.errors import Error
from hlocc.support.wording import counted

from .calibration import observed
from .layers import Layer, relative_error
from .samples import Samples

_MOST_LISTED = 5


@dataclass(frozen=True)
class OutputLoss:
    """The loss of one output: `error` is relative RMS, `largest_error` absolute, the rest fractions of the rows."""

    error: float
    largest_error: float
    top1_agreement: float | None
    float_accuracy: float | None = None
    accuracy: float | None = None


@dataclass(frozen=True)
class Report:
    """The accuracy lost by quantising. `layer_errors` has, worst first, the error that each layer adds to its result,
    or with no samples that of its weights. `left_in_floats` gives the reason for each other layer.
    """

    calibrated_on: int
    measured_on: int
    outputs: list[OutputLoss]
    layer_errors: dict[str, float]
    left_in_floats: dict[str, str]

    def lines(self) -> list[str]:
        total = counted(len(self.layer_errors) + len(self.left_in_floats), "layer")
        calibrated = f", calibrated on {counted(self.calibrated_on, 'sample')}" * bool(self.calibrated_on)
        lines = [f"Quantised {len(self.layer_errors)} of {total}{calibrated}."]
        samples = counted(self.measured_on, "other sample" if calibrated else "sample")
        lines.append(f"Measured on {samples}:" if self.measured_on else "There is no sample to measure the outputs on.")
        for number, loss in enumerate(self.outputs):
            lines.append(f"  out{number}: error {loss.error:.2%}, at most {loss.largest_error:.3g}")
            if loss.top1_agreement is not None:
                lines[-1] += f"; top-1 agreement {loss.top1_agreement:.2%}"
            if loss.accuracy is not None:
                lines[-1] += f"; accuracy {loss.accuracy:.2%}, and {loss.float_accuracy:.2%} in floats"
        measured = "results" if self.measured_on else "weights"
        lines.append(f"The layers that lose the most, by the error of their {measured}:")
        lines += [f"  {error:6.2%}  {name}" for name, error in list(self.layer_errors.items())[:_MOST_LISTED]]
        return lines + [f"Left in floats, as {reason}: {name}" for name, reason in self.left_in_floats.items()]


def measure(original: Module, quantized: Module, layers: Sequence[Layer], calibrated_on: int, tried: Samples) -> Report:
    done = {layer.instruction: layer for layer in layers if not layer.left_because}
    squares = {i: np.zeros(2) for i in done}  # Of the error, and of the result.

    def observe(i: Instruction, operands: Sequence[interpreter.Value], result: interpreter.Value) -> None:
        if i in done:
            nearest = [rounding(np.asarray(x)) for rounding, x in zip(done[i].roundings, operands, strict=True)]
            got, wanted = (np.asarray(y, np.float64) for y in (interpreter.evaluate(i, nearest), result))
            squares[i] += np.square(got - wanted).sum(), np.square(wanted).sum()

    before, after = [], []
    for number, arguments in enumerate(tried.calls()):
        logging.getLogger(__name__).info(f"measuring on sample {number + 1}")
        before.append(observed(original, arguments, observe))
        after.append(interpreter.run(quantized, arguments))
    pairs = zip(zip(*after, strict=True), zip(*before, strict=True), strict=True)
    outputs = [_loss(storable(np.stack(got)), storable(np.stack(wanted)), tried.labels) for got, wanted in pairs]
    if outputs and tried.labels is not None and all(loss.accuracy is None for loss in outputs):
        raise Error("the labels fit no output; give a class for each row of one, as a number or one-hot")
    errors = {
        layer.name: math.sqrt(squares[i][0] / (squares[i][1] or 1)) if tried.count else layer.weight_error
        for i, layer in done.items()
    }
    left = {layer.name: layer.left_because for layer in layers if layer.left_because}
    return Report(calibrated_on, tried.count, outputs, dict(sorted(errors.items(), key=lambda pair: -pair[1])), left)


def _loss(got: Array, wanted: Array, labels: Array | None) -> OutputLoss:
    """Measures one output's loss. Its last axis is taken to hold classes; an integer output is the class itself."""
    finite = np.isfinite(wanted)
    ours, theirs = (x[finite].astype(np.result_type(x, np.float64)) for x in (got, wanted))
    errors = relative_error(ours, theirs), float(abs(ours - theirs).max(initial=0))
    if got.dtype.kind in "fc":
        if got.ndim < 2 or got.shape[-1] < 2 or not got.size:
            return OutputLoss(*errors, None)
        if labels is not None and labels.size == got.size:
            labels = labels.reshape(got.shape).argmax(-1)
        got, wanted = got.argmax(-1), wanted.argmax(-1)
    agreement = float(np.mean(got == wanted))
    if labels is None or labels.size != got.size:
        return OutputLoss(*errors, agreement)
    return OutputLoss(*errors, agreement, *(float(np.mean(x.ravel() == labels.ravel())) for x in (wanted, got)))
