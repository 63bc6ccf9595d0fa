"""From a module as it was read to a pipeline that keeps its interval and fits its budget."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from hlocc.ir.core.compilation import RESOURCE_NAMES, Decision, Resources
from hlocc.ir.hlo.interpreter import require_runnable
from hlocc.ir.hlo.module import Module
from hlocc.ir.pipeline import timing
from hlocc.ir.pipeline.design import Design, PipelineCompilation
from hlocc.ir.pipeline.graph import Graph
from hlocc.passes.hlo.order import optimize
from hlocc.passes.hlo.quantized import layers_in_floats
from hlocc.passes.manager import run_passes
from hlocc.support.errors import Error
from hlocc.support.wording import counted
from hlocc.targets.budget import budget
from hlocc.targets.pipeline_area import pipeline_area
from hlocc.targets.target import Target

from .costs import Cost, node_cost
from .fold import Folded
from .order import PIPELINE_PASSES, print_form, verify_form
from .pace import Pace
from .trace import HINT, require_no_loops

_FOLD = next(number for number, step in enumerate(PIPELINE_PASSES) if step.name == "fold")
_HOPELESS = 2
"""A folding whose quick estimate is this many times the budget is not built."""
_FIRST_SCALE = 0.85
"""Until a design has been built, the quick estimate is given the benefit of the doubt."""
_MOST_BUILDS = 4
_PRECISION = 1 / 32
"""The least interval is found to within this share."""
_LATENCY_ALLOWANCE = 1 / 16
"""The share of an interval by which an item's last result should follow its last beat at most."""
_MOST_GROWTH = 2.5
"""For that, a design may be this many times as large as the cheapest."""
_PATIENCE = 3
"""Folding is halved no further once so many halvings have not shortened the latency."""


@dataclass(frozen=True, eq=False)
class _Built:
    pace: Pace
    design: Design
    area: Resources

    @property
    def excess(self) -> str:
        """What is over the budget, in words, or nothing."""
        used, most = asdict(self.area), asdict(budget(self.pace.target))
        over = (
            f"{used[key]:,} {name} of {most[key]:,}" for key, name in RESOURCE_NAMES.items() if used[key] > most[key]
        )
        return " and ".join(over)


def compile_pipeline(module: Module, target: Target, keep_constants: Collection[str] = ()) -> PipelineCompilation:
    optimised, built, choices = _chosen(module, target, keep_constants)
    verify_form(design := built.design)
    decisions = (*layers_in_floats(optimised), *choices)
    shown = replace(optimised, notes=tuple(map(str, decisions)))
    return PipelineCompilation(shown, design, timing.latency(design), timing.interval(design), built.area, decisions)


def pipeline_listing(module: Module, target: Target, last: str, *, kept: Collection[str]) -> str:
    """The text of what a pass gives. The passes are run again, at the pace that the search chose."""
    optimised, built, _ = _chosen(module, target, kept)
    verify_form(form := run_passes(PIPELINE_PASSES, optimised, built.pace, last))
    return print_form(form)


def _chosen(module: Module, target: Target, kept: Collection[str]) -> tuple[Module, _Built, list[Decision]]:
    if kept:
        raise Error(f"a pipeline has its weights in logic, so --keep-constant cannot keep any; {HINT}")
    source, module = module, optimize(module, target)
    require_runnable(module)
    require_no_loops(module, source)
    graph = PIPELINE_PASSES[0].run(module, Pace(target, 1, 1))
    assert isinstance(graph, Graph)
    search = _Search(graph, target)
    return module, *(search.at(target.interval) if target.interval else search.least())


class _Search:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph, self.target, self.luts = graph, target, budget(target).luts
        self.foldings: dict[Pace, Folded] = {}
        sizes = (access.table.size for access in (*graph.arguments, *graph.results))
        self.longest = max([*sizes, *(node.size * node.terms for node in graph.nodes)])
        """No stage can use a longer interval."""

    def at(self, interval: int) -> tuple[_Built, list[Decision]]:
        """The cheapest design at an interval, unless a larger one gives its results before the next item is in."""
        pace = self._pace(interval)
        if (luts := self._quick_luts(pace)) > _HOPELESS * self.luts:
            raise self._refusal(interval, f"about {round(luts):,} LUTs of {self.luts:,}")
        decisions = []
        prompt = self._prompt(pace, interval + math.ceil(interval * _LATENCY_ALLOWANCE))
        if prompt != pace and not (built := self._build(prompt)).excess:
            reason = "more would save area, but the results would come later than the next item"
            decisions.append(Decision("folding", f"at most {prompt.fold:,} steps in a contraction", reason))
        elif (built := self._build(pace)).excess:
            raise self._refusal(interval, built.excess)
        return built, [self._interval(built, f"the setting allows {interval:,}"), *decisions]

    def least(self) -> tuple[_Built, list[Decision]]:
        """Bisects on the quick estimate, and corrects its scale by each design that it builds."""
        scale, failed, builds = _FIRST_SCALE, 0, 0
        best: _Built | None = None
        while not best or builds < _MOST_BUILDS:
            # The longer the search takes, the more it leaps.
            low = failed + 1 if builds < _MOST_BUILDS else min(failed + failed // 4 + 1, self.longest)
            interval = self._least_quick(low, timing.interval(best.design) - 1 if best else self.longest, scale)
            if not interval and best:
                break
            pace = self._pace(interval or self.longest)
            if (luts := self._quick_luts(pace)) > _HOPELESS * self.luts and not interval:
                raise self._refusal(None, f"about {round(luts):,} LUTs of {self.luts:,}")
            built, builds = self._build(pace), builds + 1
            scale = max(built.area.luts, built.area.flip_flops * self.luts / max(budget(self.target).flip_flops, 1))
            scale /= max(luts, 1)
            if not built.excess:
                best = built
            elif not best and (pace.interval >= self.longest or builds >= 3 * _MOST_BUILDS):
                raise self._refusal(None, built.excess)
            else:
                failed = pace.interval * (2 if built.area.memory_bits > budget(self.target).memory_bits else 1)
                failed = min(failed, self.longest - 1)
        shorter = timing.interval(best.design) - 1
        if not shorter:
            return best, [self._interval(best, "the budget holds the whole model unrolled")]
        luts = round(self._quick_luts(self._pace(shorter)) * scale)
        reason = f"the least that was found to fit; {shorter:,} would take about {luts:,} LUTs, of {self.luts:,}"
        return best, [self._interval(best, reason)]

    def _interval(self, built: _Built, reason: str) -> Decision:
        cycles = timing.interval(built.design)
        return Decision("interval", counted(cycles, "cycle"), reason)

    def _refusal(self, interval: int | None, excess: str) -> Error:
        if interval and interval < self.longest:
            hint = "set a longer interval, or none to get the least that fits"
            return Error(f"at interval={interval}, {self.graph.name} takes {excess}; {hint}")
        return Error(f"however far it is folded, {self.graph.name} takes {excess} as a pipeline; {HINT}")

    def _pace(self, interval: int) -> Pace:
        return Pace(self.target, min(interval, self.longest), min(interval, self.longest))

    def _folded(self, pace: Pace) -> Folded:
        if pace not in self.foldings:
            folded = run_passes(PIPELINE_PASSES[1 : _FOLD + 1], self.graph, pace)
            assert isinstance(folded, Folded)
            self.foldings = {**dict(list(self.foldings.items())[-3:]), pace: folded}
        return self.foldings[pace]

    def _quick_luts(self, pace: Pace) -> float:
        """The operators alone are counted first, since a folding that is far too wide is slow to work out."""
        floor = Cost()
        for node in self.graph.nodes:
            costs = (node_cost(node, self.graph, self.target, folded=folded) for folded in (False, True))
            floor += min(costs, key=lambda cost: cost.luts_on(self.target)) * (node.size / pace.most_steps(node))
        ports = sum(x.table.size * x.type.bits for x in self.graph.results) / pace.interval
        least = max(floor.luts_on(self.target), ports / 2)
        return least if least > _HOPELESS * self.luts else max(self._folded(pace).cost.luts_on(self.target), ports / 2)

    def _least_quick(self, low: int, high: int, scale: float) -> int | None:
        """The least interval from `low` to `high` whose quick estimate fits."""

        def fits(interval: int) -> bool:
            return self._quick_luts(self._pace(interval)) * scale <= self.luts

        failed, good = low - 1, low
        while good <= high and not fits(good):
            failed, good = good, max(min(2 * good, high), good + 1)
        if good > high:
            return None
        while good - failed > max(good * _PRECISION, 1):
            middle = (good + failed) // 2
            failed, good = (failed, middle) if fits(middle) else (middle, good)
        return good

    def _prompt(self, pace: Pace, latency: int) -> Pace:
        """The pace that folds most and still meets the latency within the budget, or else the given one."""
        trial, latencies = pace, [timing.latency(self._folded(pace))]
        most = _MOST_GROWTH * self._folded(pace).cost.weight(self.target)
        while latencies[-1] > latency:
            trial = replace(trial, fold=trial.fold // 2)
            is_futile = len(latencies) > _PATIENCE and latencies[-1] >= latencies[-1 - _PATIENCE]
            if trial.fold < 2 or is_futile or self._quick_luts(trial) > self.luts:
                return pace
            if self._folded(trial).cost.weight(self.target) > most:
                return pace
            latencies.append(timing.latency(self._folded(trial)))
        return trial

    def _build(self, pace: Pace) -> _Built:
        design = run_passes(PIPELINE_PASSES[_FOLD + 1 :], self._folded(replace(pace, roms_in_blocks=True)), pace)
        assert isinstance(design, Design)
        built = _Built(pace, design, pipeline_area(design, self.target.family))
        has_roms = any(stage.built.roms for stage in design.stages)
        if has_roms and built.area.memory_bits > budget(self.target).memory_bits:
            return self._build(replace(pace, roms_in_blocks=False))
        return built
