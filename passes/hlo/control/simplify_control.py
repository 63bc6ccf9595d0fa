"""Simplifies loops and conditionals: what they carry, and whether they are needed at all."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from hlocc.ir.hlo.building.emitter import Emitter
from hlocc.ir.hlo.module import Computation, Instruction, Module, map_computations
from hlocc.ir.hlo.opcodes import has_side_effect
from hlocc.ir.hlo.shapes import leaves
from hlocc.passes.hlo.simplify import Simplifier
from hlocc.passes.hlo.support.control import Region, Values, invariant_slots, make_conditional, make_loop, slot_of
from hlocc.passes.hlo.support.patterns import splat_of, value_of
from hlocc.passes.hlo.support.scope import Scope, transform, tuple_element
from hlocc.support.graphs import depth_first
from hlocc.targets.target import Target

from .decide_ranges import decide_ranges
from .trip_count import counters, trip_count

# A constant sinks, and a dead value is noticed, one level of nesting a round.
_MAX_ROUNDS = 12
# A loop on small constants is unrolled, so that it folds away, if that makes no more instructions.
# So is any counted loop of a pipeline, which has no other way to run it.
_MAX_UNROLLED = 2000
_SMALL_BYTES = 1024


def simplify_control(module: Module, target: Target) -> Module:
    simplify, rule = Simplifier(target), partial(_simplify, can_loop=target.architecture == "core")
    for _ in range(_MAX_ROUNDS):
        changed = decide_ranges(map_computations(module, lambda c: transform(c, rule)))
        if changed is module:
            break
        module = simplify(changed)
    return module


def _simplify(i: Instruction, scope: Scope, *, can_loop: bool) -> Instruction | None:
    if i.opcode == "while":
        return _unroll(i, scope, can_loop=can_loop) or _trim_loop(i, scope)
    if i.opcode == "conditional":
        return _take_known_branch(i, scope) or _trim_conditional(i, scope)
    return tuple_element(i)


def _is_known(i: Instruction) -> bool:
    """Whether `i` reads nothing but a constant, and so can be written again inside a computation."""
    return i.opcode == "iota" or value_of(i.operands[0] if i.opcode == "broadcast" else i) is not None


def _effects(computation: Computation) -> list[Instruction]:
    return [i for i in computation.instructions if has_side_effect(i)]


def _used_results(scope: Scope, count: int) -> set[int]:
    if any(user.opcode != "get-tuple-element" for user in scope.users):
        return set(range(count))
    return {user.attrs.number for user in scope.users}


def _slots_read(roots: Iterable[Instruction], results: Values = ()) -> set[int]:
    """The slots that `roots` depend on. A loop's `results` make that so over any number of trips."""

    def sources(i: Instruction) -> Values:
        return i.operands if (slot := slot_of(i)) is None else results[slot : slot + 1]

    return {slot for i in depth_first(roots, sources) if (slot := slot_of(i)) is not None}


def _unroll(loop: Instruction, scope: Scope, *, can_loop: bool) -> Instruction | None:
    (condition, body), (state,), trips = loop.attrs.called, loop.operands, trip_count(loop)
    if trips is None or _effects(condition):
        return None
    if trips > 1 and not (_is_short(loop, trips) and (not can_loop or _folds_away(loop))):
        return None
    for _ in range(trips):
        state = scope.splice(body, state)
    return state


def _is_short(loop: Instruction, trips: int) -> bool:
    """Whether it unrolls to a few instructions, with no control flow or side effect among them."""
    instructions = loop.attrs.called[1].instructions
    if trips * len(instructions) > _MAX_UNROLLED or has_side_effect(loop):
        return False
    return all(i.opcode not in ("while", "conditional", "custom-call") for i in instructions)


def _folds_away(loop: Instruction) -> bool:
    return all(map(_is_known, loop.operands[0].operands)) and all(
        (i.opcode != "constant" or _is_known(i)) and all(leaf.bytes <= _SMALL_BYTES for leaf in leaves(i.shape))
        for i in loop.attrs.called[1].instructions
    )


def _trim_loop(loop: Instruction, scope: Scope) -> Instruction | None:
    """Drops the state that is dead, constant, or equal to other state."""
    b, (condition, body) = Emitter(loop), loop.attrs.called
    initial, results = loop.operands[0].operands, body.root.operands
    invariant, counting = invariant_slots(loop), counters(loop)
    sunk = {slot for slot in invariant if _is_known(initial[slot])}

    first: dict[Hashable, int] = {}
    twin = [
        first.setdefault((x.shape, counting.get(slot) or (x if slot in invariant else slot)), slot)
        for slot, x in enumerate(initial)
    ]
    used = _used_results(scope, len(initial))
    roots = [condition.root, *_effects(condition), *_effects(body), *(results[s] for s in used - invariant)]
    live = {twin[slot] for slot in _slots_read(roots, results) | (used - invariant)}
    kept = sorted(live - sunk)
    if len(kept) == len(initial) and not used & invariant:
        return None

    def whole(state: Values) -> list[Instruction]:
        # Only dead code reads the initial value of a slot that is dead.
        held = dict(zip(kept, state, strict=True))
        return [held.get(twin[slot], x) for slot, x in enumerate(initial)]

    def new_body(inner: Scope, state: Values) -> Instruction:
        following = inner.splice(body, b.pack(whole(state))).operands
        return b.pack([following[slot] for slot in kept])

    def new_condition(inner: Scope, state: Values) -> Instruction:
        return inner.splice(condition, b.pack(whole(state)))

    final = whole(make_loop(loop, scope, [initial[slot] for slot in kept], new_condition, new_body))
    return b.pack([initial[slot] if slot in invariant else x for slot, x in enumerate(final)])


def _take_known_branch(i: Instruction, scope: Scope) -> Instruction | None:
    (selector, *arguments), last = i.operands, len(i.attrs.called) - 1
    choice = splat_of(selector) if last else 0
    if choice is None:
        return None
    if isinstance(choice, bool):
        choice = 0 if choice else 1
    choice = choice if 0 <= choice <= last else last
    return scope.splice(i.attrs.called[choice], arguments[choice])


def _trim_conditional(i: Instruction, scope: Scope) -> Instruction | None:
    """Drops the results that are dead or that every branch only hands on, and arguments not needed."""
    b, (selector, *arguments), branches = Emitter(i), i.operands, i.attrs.called
    count = len(branches[0].root.operands)
    handed_on = {place: value for place in range(count) if (value := _common_result(arguments, branches, place))}
    kept = sorted(_used_results(scope, count) - handed_on.keys())
    trimmed = [_trim_branch(b, x.operands, branch, kept) for x, branch in zip(arguments, branches, strict=True)]
    sizes = [len(values) for values, _ in trimmed]
    if len(kept) == count and sizes == [len(x.operands) for x in arguments]:
        return None
    results = handed_on | dict(zip(kept, make_conditional(i, scope, selector, trimmed), strict=True))
    # Nothing reads a dead result, so any value of its shape will do.
    return b.pack([results.get(place, x) for place, x in enumerate(branches[0].root.operands)])


def _common_result(arguments: Values, branches: Sequence[Computation], place: int) -> Instruction | None:
    values = set()
    for argument, branch in zip(arguments, branches, strict=True):
        if (slot := slot_of(branch.root.operands[place])) is None:
            return None
        values.add(argument.operands[slot])
    return values.pop() if len(values) == 1 else None


def _trim_branch(b: Emitter, given: Values, branch: Computation, kept: list[int]) -> tuple[Values, Region]:
    read = _slots_read([*_effects(branch), *(branch.root.operands[place] for place in kept)])
    needed = list(dict.fromkeys(given[slot] for slot in sorted(read) if not _is_known(given[slot])))

    def region(inner: Scope, values: Values) -> Instruction:
        inside = dict(zip(needed, values, strict=True))
        results = inner.splice(branch, b.pack([inside.get(x, x) for x in given])).operands
        return b.pack([results[place] for place in kept])

    return needed, region
