"""The command `hlocc explore`, which sweeps a model over settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hlocc import Error
from hlocc.cli import places, shared, terminal
from hlocc.driver.options import Options
from hlocc.support.wording import counted

if TYPE_CHECKING:
    from hlocc.batch.exploring import Point

_FIGURES = {"cycles": "cycles", "luts": "LUTs", "flip_flops": "flip-flops", "dsps": "DSPs", "memory_bits": "RAM bits"}


def _sweeps(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> dict[str, list[str]]:
    pairs = shared.pairs(context, option, words)
    if len(pairs) < len(words):
        raise click.BadParameter("a key is swept twice; list its values together")
    return {key: list(dict.fromkeys(value.strip() for value in text.split(","))) for key, text in pairs.items()}


@click.command("explore")
@click.argument("model", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    required=True,
    metavar="KEY=A,B,C",
    callback=_sweeps,
    shell_complete=shared.complete_setting,
    help="A setting, or `target`, and its values. Several sweeps give every combination.",
)
@click.option(
    "--area",
    type=click.Choice(["luts", "dsps", "memory_bits"]),
    default="luts",
    help="What cycles are traded against; luts by default.",
)
@click.option("--simulate", type=click.IntRange(min=0), default=0, metavar="N", help="Verify the front's N fastest.")
@click.option("--plot", type=shared.FILE, metavar="FILE.svg", help="The plot; build/NAME.explore.svg by default.")
@shared.jobs
@shared.scheduler
@shared.model_options
@shared.as_json
def command(
    model: str,
    sweeps: dict[str, list[str]],
    area: str,
    simulate: int,
    plot: Path | None,
    jobs: int,
    scheduler: str | None,
    options: Options,
    as_json: bool,
) -> None:
    """Compare a model's designs over settings or budgets.

    Figures are estimates. A * marks the Pareto front: the points that no other beats in both cycles and area.

    \b
    Examples:
      hlocc explore net.hlo --sweep luts=20000,40000,80000
      hlocc explore net.hlo --sweep macs=16,64 --sweep lanes=2,8 --simulate 1 --jobs 4
      hlocc explore net.hlo --sweep target=xc7a35t,xc7z020 --json
    """
    from hlocc.batch.batches import exit_code_of
    from hlocc.batch.exploring import explore, is_picture, picture
    from hlocc.batch.jobs import Workers
    from hlocc.driver.outputs import require_replaceable, write_output

    source = shared.source_of(model)
    if source.folder:
        raise click.UsageError(f"{model} is a folder; explore takes a model's file")
    folder = places.build_folder(source)
    plot = plot or folder.with_name(f"{folder.name}.explore.svg")
    require_replaceable(plot, is_picture)
    terminal.progress(f"Exploring {source}")
    points = explore(source, options, sweeps, area, simulate, Workers(jobs, scheduler))
    if all(point.refusal for point in points):
        raise Error(f"no point of the sweep can be built. With {points[-1].label}: {points[-1].refusal}")
    write_output(plot, picture(folder.name, points, area), is_picture)

    if as_json:
        terminal.show_json({"model": str(source), "area": area, "plot": str(plot), "points": [p.json for p in points]})
    else:
        terminal.show(_table(points))
        terminal.say(f"the plot is in {plot}")
    click.get_current_context().exit(exit_code_of(point.verdict for point in points if point.verdict))


def _table(points: Sequence["Point"]) -> str:
    keys = list(points[0].settings)
    estimates = [point.estimate or {} for point in points]
    # A pipeline may be faster than a swept setting asks, so the interval that it has gets a column too.
    columns = {"interval": "cycles/item"} if any("interval" in estimate for estimate in estimates) else {}
    columns |= _FIGURES
    rows = [["", *keys, *columns.values(), ""]]
    for point, estimate in zip(points, estimates, strict=True):
        figures = [f"{estimate[key]:,}" if key in estimate else "-" for key in columns]
        rows.append(["*" * point.on_front, *point.settings.values(), *figures, "; ".join(_remarks(point))])
    return terminal.table(rows, right=range(1, len(rows[0]) - 1))


def _remarks(point: "Point") -> list[str]:
    remarks = point.refusal.splitlines()[:1]
    if point.host_ops:
        remarks.append(f"{counted(len(point.host_ops), 'op')} on the host")
    if point.verdict and point.verdict.problems:
        remarks.append(f"{point.verdict.outcome}: {point.verdict.problems[0]}")
    elif point.verdict:
        remarks.append(f"PASS in {point.verdict.report['cycles']:,} cycles")
    return remarks
