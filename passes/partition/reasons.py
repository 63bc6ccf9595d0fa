"""Says why a design is as it is."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hlocc.ir.core.compilation import Decision
from hlocc.ir.core.design import Kernel
from hlocc.ir.core.program import ASSUMED_TRIPS, Launch, is_open_ended, statements
from hlocc.passes.hlo.support.device import CONTRACTIONS, device_instructions
from hlocc.support.wording import counted

from .configurations import WIDEST_PORT
from .design_point import DesignPoint
from .objective import excess
from .sizing import Estimate

_NAMED = 4
_NOTABLE = 1.1


@dataclass(frozen=True)
class Circumstances:
    """How the search went. `binds` says that the budget made it weigh other fusions; if one won, fusing all seemed
    `slowdown` times as slow. `shortened` says that the design was chosen for two of many equal layers."""

    binds: bool
    slowdown: float | None
    shortened: bool = False


def decisions(best: DesignPoint, circumstances: Circumstances) -> tuple[Decision, ...]:
    best.sizing.learn(best.config, best.lanes, best.cycles, best.area)
    return (*_loops(best), *_fusion(best, circumstances), *_engine(best), _scratchpad(best), *_kernels(best))


def _listed(words: Iterable[str]) -> str:
    names = list(dict.fromkeys(words))
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def _loops(best: DesignPoint) -> Iterator[Decision]:
    if is_open_ended(best.program.body):
        guess = f"those whose length depends on data are taken to run {ASSUMED_TRIPS} times"
        yield Decision("loops", guess, "the sizes and the estimated cycles rest on that guess")


def _fusion(best: DesignPoint, circumstances: Circumstances) -> Iterator[Decision]:
    fusion = best.sizing.fusion
    policy, most = fusion.policy, fusion.target.kernel_ops
    if policy.ops == 1:
        choice = "none, so that equal operators share a kernel"
    elif policy.apart:
        largest: dict[str, int] = defaultdict(int)
        for kind in policy.apart:
            largest[kind.opcode] = max(largest[kind.opcode], kind.elements)
        apart = ", ".join(f"{opcode} (of up to {size:,})" for opcode, size in sorted(largest.items()))
        choice = f"all but these, which get shared kernels: {apart}"
    else:
        choice = f"all that can be fused, up to {policy.most_ops} operations and {policy.inputs} inputs"
    if (slowdown := circumstances.slowdown) is None:
        why = "less fusion is no faster inside the budget" if circumstances.binds else "the budget does not bind"
    elif slowdown < math.inf:
        why = "fusing all leaves less room for lanes and multipliers"
        why += f", and would take about {slowdown:.1f} times as long" if slowdown >= _NOTABLE else ""
    else:
        why = "fusing all would not fit the budget"
    yield Decision("fusion", choice, "the setting `kernel_ops` is 1" if most == 1 else why)
    if circumstances.shortened:
        yield Decision("sizes", "those of a network with two of the equal layers", "depth is to cost no area")
    if sharing := fusion.options.sharing:
        why = "with neutral operands, that gives the same results in less area"
        yield Decision("sharing", f"larger kernels also serve {_listed(sharing.guests)}", why)


def _trade(best: DesignPoint, doubled: Estimate) -> str:
    """Why a doubling was not made."""
    present = best.sizing.estimate(best.config, best.lanes)
    saved, added = present.cycles - doubled.cycles, doubled.area - present.area
    if short := excess(best.area + added, best.sizing.budget):
        return f"twice as many would not fit the budget of {short[0]}"
    if saved < 1:
        return "twice as many would be no faster"
    cycles = "1 cycle" if round(saved) == 1 else f"{saved:,.0f} cycles"
    return f"twice as many would save only about {cycles}, for {max(added.luts, 0):,} LUTs"


def _engine(best: DesignPoint) -> Iterator[Decision]:
    engine, sizing, config = best.design.engine, best.sizing, best.config
    if engine is None:
        fusions = (i for i, _ in device_instructions(sizing.fusion.module.entry) if i.opcode == "fusion")
        if any(i.opcode in CONTRACTIONS for fusion in fusions for i in fusion.attrs.called[0].instructions):
            yield Decision("engine", "none, so kernels do the contractions", "one would not pay or not fit")
        return
    macs = 2 * engine.rows * engine.columns
    doubled = (
        replace(config, width=max(config.width, width), **{side: 2 * getattr(config, side)})
        for width in sizing.configs.widths()
        for side in ("rows", "columns")
    )
    larger = [sizing.estimate(other, best.lanes) for other in doubled if sizing.configs.feeds(other)]
    if sizing.target.macs and macs > sizing.target.macs:
        why = (
            "the setting `macs` allows no more"
            if 2 * sizing.target.macs == macs
            else "twice as many would exceed `macs`"
        )
    elif not larger:
        why = f"neither ports of {WIDEST_PORT} bytes nor the scratchpad could feed twice as many"
    else:
        why = _trade(best, min(larger, key=lambda estimate: estimate.cost))
    in_luts = f", {engine.lut_rows * engine.columns} of them in LUTs" if engine.lut_rows else ""
    yield Decision("engine", f"{engine.rows} × {engine.columns} multipliers of {engine.type.name}{in_luts}", why)


def _kernels(best: DesignPoint) -> Iterator[Decision]:
    labels: dict[Kernel, list[str]] = defaultdict(list)
    for launch in statements(best.program.body):
        if isinstance(launch, Launch):
            labels[launch.kernel].append(launch.label)
    variants = {kernel: variant for variant, kernel in best.options.kernels.made.items()}
    for kernel in best.design.kernels:
        variant = variants[kernel]
        if variant not in best.lanes:
            why = "it lays out tiles within the scratchpad"
        elif not (why := best.sizing.limit(variant, kernel.lanes, best.config) or ""):
            why = _trade(best, best.sizing.estimate(best.config, {**best.lanes, variant: 2 * kernel.lanes}))
        lanes = counted(kernel.lanes, "lane")
        yield Decision(f"kernel {kernel.name}", f"{lanes}, for {_listed(labels[kernel])}", why)


def _scratchpad(best: DesignPoint) -> Decision:
    pad, config, most = best.design.scratchpad, best.config, best.sizing.target.scratchpad_bytes
    if not best.program.wants_memory:
        why = "all of the data fit"
    elif best.sizing.configs.fitted(replace(config, bank_bytes=2 * config.bank_bytes)) != config:
        why = "twice as much would save too few cycles"
    elif most and 2 * pad.bytes + (best.design.engine.bytes if best.design.engine else 0) > most:
        why = "the setting `scratchpad_bytes` allows no more"
    else:
        why = "twice as much would not fit the budget of memory_bits"
    return Decision("scratchpad", f"{pad.banks} banks of {pad.bank_bytes:,} bytes, {pad.width} bytes wide", why)
