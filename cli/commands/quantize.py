"""The command `hlocc quantize`, which turns a float model into an integer one."""

from dataclasses import asdict
from pathlib import Path

import click

from hlocc.cli import shared, terminal
from hlocc.driver.options import Options


@click.command("quantize")
@click.argument("model", metavar="MODEL")
@click.option("-i", "--inputs", type=shared.FILE, metavar="SAMPLES.npz", help="Samples, weights and labels.")
@click.option("-o", "--output", type=shared.FILE, required=True, metavar="OUT.hlo", help="The quantised model.")
@click.option("--weights-only", is_flag=True, help="Leave the activations as floats. It needs no samples.")
@click.option("--bits", type=click.Choice([8, 4]), default=8, help="Of a weight; 4 needs --weights-only.")
@click.option("--group", type=click.IntRange(min=1), metavar="N", help="A scale for each N weights, not each channel.")
@click.option("--keep-float", multiple=True, metavar="LAYER", help="Leave this layer alone; * stands for any text.")
@shared.module
@shared.dims
@shared.as_json
def command(
    model: str,
    inputs: Path | None,
    output: Path,
    weights_only: bool,
    bits: int,
    group: int | None,
    keep_float: tuple[str, ...],
    module: str | None,
    dims: dict[str, int],
    as_json: bool,
) -> None:
    """Quantise a float model to int8, and report what that costs.

    In SAMPLES.npz, an argument with one more leading axis than the model's holds samples. One with the model's own
    shape is a weight, which becomes a constant of the result. The key `labels` is optional.

    \b
    Examples:
      hlocc quantize net.onnx -i samples.npz -o net_int8.hlo
      hlocc quantize net.onnx --weights-only --bits 4 --group 32 -o net_int4.hlo
    """
    from hlocc.driver.dumping import written
    from hlocc.driver.outputs import require_replaceable, text_with_data, write_output
    from hlocc.quantization.quantizer import Recipe, quantized

    if not weights_only and (bits != 8 or group or not inputs):
        raise click.UsageError("give samples with -i, or else --weights-only, which --bits and --group need")
    if output.suffix.lower() in (".onnx", ".tflite", ".mlir", ".mlirbc", ".npz", ".bin"):
        raise click.UsageError(f"the quantised model is written as HLO; name it {output.with_suffix('.hlo')}")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in (Path(model), inputs)):
        raise click.UsageError(f"-o would replace {output}, which is an input")
    require_replaceable(output)
    recipe = Recipe(weights_only, bits, group, keep_float)
    result, report = quantized(shared.source_of(model), Options(module=module, dims=dims), inputs, recipe)
    write_output(output, written([result], "proto") if output.suffix == ".pb" else text_with_data(output, result))
    if as_json:
        terminal.show_json({"output": str(output), **asdict(report)})
    else:
        terminal.show("\n".join([*report.lines(), f"Wrote {output}"]))
