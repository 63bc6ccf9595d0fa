"""Grows each fusion from its result towards its operands.

A value is either stored, or computed inside the one loop nest that uses it. Views, which only change
where an operand is read, are repeated in every nest that uses them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hlocc.ir.core.plan import Arithmetic
from hlocc.ir.hlo.building.axes import reshape_groups
from hlocc.ir.hlo.module import Computation, Instruction
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import ElementType
from hlocc.passes.hlo.desugar.core import ARITHMETIC, is_elementwise
from hlocc.passes.hlo.irregular.tables import is_read_in_place, is_streamed, slices_of
from hlocc.passes.hlo.sequencer_scalars import sequencer_scalars
from hlocc.passes.hlo.support.device import BY_GUARDS, CONTRACTIONS, arithmetic_of, streams_weights
from hlocc.passes.hlo.support.patterns import is_byte

VIEWS = frozenset(["broadcast", "transpose", "slice", "reverse", "dynamic-slice", "reshape", "real", "imag", "iota"])
HEROES = frozenset({"reduce", "reduce-window", "scan", *CONTRACTIONS})
"""The opcodes that add loops to a nest. A nest has at most one."""
ASSEMBLING = frozenset(["pad", "concatenate", "complex", "dynamic-update-slice", "gather", "scatter"])
"""The opcodes whose result is written in parts."""

_LONGEST_PATH = 8
_MOST_OPS = 200
_NARROW_INPUTS = 3

Path = tuple[Instruction, ...]
"""The views and the hero between a nest's result and a value."""


class OpClass(NamedTuple):
    """Elementwise operations that are treated alike, as are those of equal layers."""

    opcode: str
    type: ElementType
    elements: int

    @classmethod
    def of(cls, i: Instruction) -> "OpClass":
        return cls(i.opcode, i.array.type, i.array.size)


@dataclass(frozen=True)
class Policy:
    """The limits on fusion: at most `ops` operations, views aside, and at most `inputs` arrays read by a nest.

    The operations in `apart` are fused with no other, so that they all share one kernel. `kept` names
    the constants that must stay in memory, where they can be replaced. The tables of a nest's indexed streams have
    at most `table_bytes` together, and `recurrences` says whether a loop may become a scan. With `selects`, the
    conditionals in such a loop may become compares and selects.
    """

    ops: int
    inputs: int = 6
    engine: Arithmetic | None = None
    apart: frozenset[OpClass] = frozenset()
    kept: frozenset[str] = frozenset()
    table_bytes: int = 0
    recurrences: bool = False
    selects: bool = False

    def is_literal(self, i: Instruction) -> bool:
        if i.opcode == "broadcast":
            i = i.operands[0]
        return i.opcode == "constant" and not i.array.rank and i.name not in self.kept

    def uses_engine(self, i: Instruction) -> bool:
        return i.opcode in CONTRACTIONS and arithmetic_of(i) == self.engine and not streams_weights(i)

    @property
    def most_ops(self) -> int:
        return min(self.ops, _MOST_OPS)

    def has_room(self, ops: int) -> bool:
        return ops <= self.most_ops

    def most_inputs(self, lookups: Collection[Instruction]) -> int:
        """The arrays that a nest with these gathers and scatters may read.

        Single elements are looked up in one lane, where operands that meet in a bank would each add a cycle.
        """
        is_narrow = any(slices_of(i).size == i.operands[1].array.size for i in lookups)
        return min(self.inputs, _NARROW_INPUTS) if is_narrow else self.inputs

    def holds_tables(self, lookups: Iterable[Instruction]) -> bool:
        """Whether their tables fit the chip together. One that is too large by itself is left to the sequencer."""
        sizes = [table.array.bytes for table in {i.operands[0] for i in lookups}]
        return sum(size for size in sizes if size <= self.table_bytes) <= self.table_bytes

    def uncut(self) -> "Policy":
        return replace(self, ops=_MOST_OPS)


@dataclass(eq=False)
class Group:
    """The instructions of one fusion. It stores `roots`, and runs where the last stood. If `closed`, it is full."""

    roots: list[Instruction]
    members: set[Instruction]
    parts: list["GroupNest"] = field(default_factory=list)
    ops: int = 0
    closed: bool = False


@dataclass(eq=False)
class GroupNest:
    """One loop nest of a group, and what it reads."""

    group: Group
    leaves: set[tuple[Instruction, Path]] = field(default_factory=set)
    hero: Instruction | None = None
    lookups: set[Instruction] = field(default_factory=set)  # its gathers, and its scatter


def operations_in(i: Instruction) -> int:
    """What it counts toward `kernel_ops`."""
    return max(sum(map(is_operation, i.attrs.called[0].instructions)), 1) if i.opcode == "scan" else is_operation(i)


def is_operation(i: Instruction) -> bool:
    """Whether it counts toward `kernel_ops`."""
    if i.opcode == "bitcast-convert":
        return is_elementwise(i)
    return i.opcode in ARITHMETIC or i.opcode in HEROES or i.opcode == "scatter"


def find_groups(computation: Computation, policy: Policy, cuts: Iterable[Instruction] = ()) -> list[Group]:
    """The groups, in the order of their roots. The values in `cuts` are stored."""
    return _Grouper(computation, policy, cuts).groups[::-1]


class _Grouper:
    def __init__(self, computation: Computation, policy: Policy, cuts: Iterable[Instruction]) -> None:
        self.policy = policy
        self.groups: list[Group] = []
        self.uses: dict[Instruction, dict[tuple[GroupNest, Path], None]] = defaultdict(dict)
        self.epilogues, skips = _epilogues(computation, policy)
        self.stored = {computation.root, *cuts, *skips}
        steering = sequencer_scalars(computation)
        for i in reversed(computation.instructions):
            uses = list(self.uses.pop(i, ()))
            if i in steering:
                self._store(i.operands)
            elif i not in self.stored and self._can_join(i, uses):
                for part, path in uses:
                    self._join(i, part, path)
            elif i.opcode != "reshape" and (is_operation(i) or i.opcode in VIEWS | ASSEMBLING):
                self._start(i)
            else:
                self._store(i.operands)

    def _store(self, values: tuple[Instruction, ...]) -> None:
        self.stored.update(values)

    def _start(self, root: Instruction) -> None:
        group = Group([root], {root}, closed=self._is_apart(root))
        self.groups.append(group)
        streamed = is_streamed(root, self.policy.table_bytes)
        if root.opcode not in ASSEMBLING or streamed:
            group.parts.append(GroupNest(group))
            self._join(root, group.parts[0], ())
            return
        group.ops = int(is_operation(root))
        computed = {"gather": (), "scatter": (), "dynamic-update-slice": (1,)}.get(root.opcode)
        for number, operand in enumerate(root.operands):
            if computed is None or number in computed:
                group.parts.append(GroupNest(group))
                self._use(operand, group.parts[-1], (root,))
            elif root.opcode == "dynamic-update-slice" and number:
                self._index(operand, group)
            else:
                self._store((operand,))

    def _join(self, i: Instruction, part: GroupNest, path: Path) -> None:
        if i.opcode != "iota":  # which takes a port, as an array does
            part.leaves.discard((i, path))
        part.group.members.add(i)
        part.group.ops += operations_in(i)
        if i.opcode in HEROES:
            part.hero = i
        if i.opcode in VIEWS | HEROES | ASSEMBLING:
            path = (*path, i)
        if i.opcode in ("gather", "scatter"):
            self._store(i.operands[:2])
            part.leaves |= {(operand, path) for operand in i.operands[:2]}
            part.lookups.add(i)
            for updates in i.operands[2:]:
                self._use(updates, part, path)
            return
        if self._is_guarded(i):
            self._store(i.operands[:1])
            self._index(i.operands[1], part.group)
            return
        if streams_weights(i):  # Only the weights are made in the nest, since every weight meets each row.
            self._store((min(reversed(i.operands), key=lambda x: x.array.size),))
        if i.opcode in ("real", "imag") or (i.opcode == "convolution" and self.policy.uses_engine(i)):
            self._store(tuple(x for x in i.operands if not self._is_guarded(x)))
        for number, operand in enumerate(i.operands):
            if i.opcode == "dynamic-slice" and number:
                self._index(operand, part.group)
            else:
                self._use(operand, part, path)

    def _use(self, operand: Instruction, part: GroupNest, path: Path) -> None:
        self.uses[operand][part, path] = None
        if not self.policy.is_literal(operand):
            part.leaves.add((operand, path))

    def _index(self, start: Instruction, group: Group) -> None:
        if self.policy.is_literal(start) and start.opcode == "constant":
            group.members.add(start)
        else:
            self._store((start,))

    def _is_guarded(self, i: Instruction) -> bool:
        return i.opcode == "pad" and BY_GUARDS in i.attrs.unknown and self.policy.is_literal(i.operands[1])

    def _is_apart(self, i: Instruction) -> bool:
        return i.opcode in ARITHMETIC and OpClass.of(i) in self.policy.apart

    def _can_join(self, i: Instruction, uses: list[tuple[GroupNest, Path]]) -> bool:
        if not uses or not isinstance(i.shape, ArrayShape) or not i.shape.size or i.opcode == "scan":
            return False
        if self._is_guarded(i):
            return True
        if i.opcode == "gather":
            return len(uses) == 1 and self._can_look_up(i, *uses[0])
        feeds_engine = any(self.policy.uses_engine(step) for _, path in uses for step in path)
        if feeds_engine and i.opcode not in ("transpose", "slice", "dynamic-slice", "reshape"):
            return False  # The engine reads memory, and nothing else.
        if i.opcode == "constant":
            return self.policy.is_literal(i)
        if i.opcode not in VIEWS and any(step.opcode == "scan" for _, path in uses for step in path):
            return False  # A recurrence has counted its streams already.
        if i.opcode in VIEWS:
            short = all(len(path) < _LONGEST_PATH for _, path in uses)
            return short and (i.opcode != "reshape" or _only_splits(i))
        if len(uses) > 1 or not is_operation(i) or i.opcode == "scatter" or self._is_apart(i):
            return False
        part, path = uses[0]
        if part.group.closed or not self.policy.has_room(part.group.ops + 1):
            return False
        if i.opcode in HEROES:
            return self._can_lead(i, part, path)
        if i.shape.size > 1 and any(map(_repeats_elements, path)) and not self._only_widens(i):
            return False
        if i in self.epilogues and not _is_open(part, path):
            return False
        added = {(operand, path) for operand in i.operands if not self.policy.is_literal(operand)}
        return len(part.leaves | added) - 1 <= max(self.policy.most_inputs(part.lookups), len(part.leaves))

    def _can_look_up(self, gather: Instruction, part: GroupNest, path: Path) -> bool:
        """Whether the nest may read a gather's slices in their table, so that they are never stored."""
        policy, lookups, hero = self.policy, part.lookups | {gather}, part.hero
        if not policy.table_bytes or len(part.leaves) >= policy.most_inputs(lookups) or len(path) >= _LONGEST_PATH:
            return False
        on_engine, fits = hero is not None and policy.uses_engine(hero), policy.holds_tables(lookups)
        if is_read_in_place(gather, path):
            return on_engine or fits
        is_alone = part.group.closed or on_engine or (hero is not None and hero.opcode == "scan")
        return is_streamed(gather, policy.table_bytes) and fits and not (is_alone or any(map(_repeats_elements, path)))

    def _only_widens(self, i: Instruction) -> bool:
        """Whether an integer is a narrower one, but for wiring. That is free to repeat, and the cheaper to read."""
        if i.opcode == "shift-left":
            return self.policy.is_literal(i.operands[1]) and self._only_widens(i.operands[0])
        types = [x.array.type for x in (i, *i.operands)] if i.opcode == "convert" else []
        return bool(types) and all(t.is_integer for t in types) and types[1].bytes < types[0].bytes

    def _can_lead(self, hero: Instruction, part: GroupNest, path: Path) -> bool:
        """Whether the part, as it stands, can be the hero's epilogue."""
        if part.lookups or not _is_open(part, path) or (hero.attrs.feature_group_count > 1 and path):
            return False
        # Products that stream their weights are large, and share one kernel only if nothing follows them in it.
        return self.policy.uses_engine(hero) or (len(part.leaves) == 1 and not streams_weights(hero))


def _is_open(part: GroupNest, path: Path) -> bool:
    """Whether the path could follow a contraction or reduction: whether each result would be used exactly once."""
    whole = all(step.opcode in ("transpose", "reshape", "concatenate", "dynamic-update-slice") for step in path)
    return whole and not part.hero


def _epilogues(computation: Computation, policy: Policy) -> tuple[set[Instruction], set[Instruction]]:
    """The engine's results, and the operations that could follow in their nests; then the values to store.

    There they cost no time, since they overlap the engine, so they join no nest that the engine cannot. Wider values
    that are made from an 8-bit one are not among them, since that is the cheaper to store. Where the results of two
    contractions meet, one must be stored, and if only one has been 8 bits wide it is that.
    """
    last_byte: dict[Instruction, Instruction | None] = {}
    stored: set[Instruction] = set()

    def leads(x: Instruction) -> bool:
        """Whether a value can be in an epilogue. A requantisation can, though it uses its sum twice."""
        is_wide_integer = x in last_byte and x.array.type.is_integer and not is_byte(x)
        return is_wide_integer or (x in last_byte and len(computation.users[x]) == 1)

    for i in computation.instructions:
        if policy.uses_engine(i):
            last_byte[i] = None
        elif i.opcode in ARITHMETIC and (led := list(filter(leads, i.operands))) and OpClass.of(i) not in policy.apart:
            found = [x if is_byte(x) else last_byte[x] for x in led]
            last_byte[i] = found[0] if all(found) else None
            stored.update(byte for byte in found if byte and not last_byte[i])
    return {i for i, byte in last_byte.items() if not byte or is_byte(i)}, stored


def _only_splits(reshape: Instruction) -> bool:
    """Whether the operand's indices are affine in the result's."""
    groups = reshape_groups(reshape.operands[0].array.dims, reshape.array.dims)
    return all(len(before) == 1 for before, _ in groups)


def _repeats_elements(step: Instruction) -> bool:
    if step.opcode == "broadcast":
        return step.array.size > step.operands[0].array.size
    if step.opcode == "reduce-window":
        return any(dim.size > dim.stride for dim in step.attrs.window)
    return step.opcode in CONTRACTIONS and not streams_weights(step)
