"""`report.html`: one file that shows a design, and needs no network."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hlocc.frontend.hlo.printer import print_computation
from hlocc.ir.core.compilation import Compilation, Resources, is_control, is_host_call, resource_names
from hlocc.ir.core.design import Kernel
from hlocc.ir.core.program import Queue, Role
from hlocc.ir.core.timing.timer import time_program
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.targets.area import areas
from hlocc.targets.budget import available
from hlocc.targets.target import Target

from . import graph
from .memory_map import tenancies
from .rendering import hue, render
from .steps import Step, hlo_text, scheduled, sources, steps_of

_MORE_BUS = "a wider bus_bits, more memory_ports, more scratchpad_bytes, or a larger batch"
_REMEDIES = {
    "engine": "more macs, more dsps and luts, or int8 in place of any floats",
    "kernel": "more lanes or luts, or a higher kernel_ops if fusions were cut",
    "load": _MORE_BUS,
    "store": _MORE_BUS,
}
"""Advice for the user, by the queue that bounds the most cycles."""


class Link(NamedTuple):
    """A link to generated code. `path` is relative to the build."""

    text: str
    path: str


@dataclass(frozen=True)
class _Use:
    name: str
    used: int
    limit: int

    @property
    def share(self) -> float:
        return self.used / self.limit if self.limit else 0.0


def uses_of(used: Resources, target: Target) -> list[_Use]:
    """Each kind of resource beside its budget."""
    limits = available(target)
    return [_Use(name, getattr(used, key), getattr(limits, key)) for key, name in resource_names(limits).items()]


@dataclass(frozen=True)
class _KernelRow:
    number: int
    kernel: Kernel
    area: Resources
    cycles: int
    steps: list[Step]
    links: Sequence[Link]

    @property
    def hlo(self) -> str:
        reduction = self.kernel.reduction
        parts = [self.kernel.body, *([reduction.combine, reduction.finish] if reduction else [])]
        return "".join(print_computation(part, metadata=False) for part in parts)


def page(
    compilation: Compilation,
    target: Target,
    links: Mapping[str, Sequence[Link]],
    source: Module,
    products: Mapping[str, int],
) -> str:
    """The text of the report. `links` are keyed by the name of a kernel, or by `engine`. See `steps_of`."""
    design, timing = compilation.design, time_program(compilation.program, compilation.design)
    steps, parts = steps_of(compilation, timing, source, products), areas(design)
    bounds: Counter[str] = Counter()
    for step in steps.values():
        bounds[step.bound_by] += step.cycles

    def is_shown(i: Instruction) -> bool:
        return is_host_call(i) or is_control(i) or (i.name in steps and steps[i.name].instruction is i)

    computations = scheduled(compilation.module.entry)
    graphs = [graph.lay_out(computation, is_shown) for computation in computations]
    external: Counter[Role] = Counter()
    for entry in compilation.program.entries:
        external[entry.role] += entry.bytes
    return render(
        "report.html.j2",
        name=compilation.module.name,
        compilation=compilation,
        design=design,
        target=target,
        uses=uses_of(compilation.resources, target),
        parts={name: area for name, area in parts.items() if name not in {f"kernel {k.name}" for k in design.kernels}},
        kernels=[
            _KernelRow(
                number,
                kernel,
                parts.get(f"kernel {kernel.name}", Resources()),
                timing.by_kernel[kernel.name],
                [step for step in steps.values() if number in step.kernels],
                links.get(kernel.name, ()),
            )
            for number, kernel in enumerate(design.kernels)
        ],
        links=links,
        steps=steps,
        slowest=sorted(steps.values(), key=lambda step: -step.cycles),
        step_cycles=sum(step.cycles for step in steps.values()) or 1,
        busy={queue: sum(step.busy[queue] for step in steps.values()) for queue in Queue},
        bounds=(+bounds).most_common(1),
        remedies=_REMEDIES,
        engine_cycles=sum(step.busy[Queue.ENGINE] for step in steps.values()),
        graphs=[laid for laid in graphs if laid.nodes],
        host_calls=[i for computation in computations for i in computation.instructions if is_host_call(i)],
        tenancies=tenancies(compilation.program, steps),
        external=+external,
        node=(graph.NODE_WIDTH, graph.NODE_HEIGHT),
        hue=hue,
        hlo_text=hlo_text,
        sources=sources,
        is_control=is_control,
    )
