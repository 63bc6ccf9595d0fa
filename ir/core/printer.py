"""Prints a plan or a program as text, with a line for each field that is not at its default.

In an address, `i0`, `i1` and so on are the counters of the nest's or the command's loops. `within(x, n)` is
`x`, but the access reads its fill wherever that is not from 0 to n - 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from hlocc.ir.hlo.module import Computation
from hlocc.ir.hlo.types import ElementType

from .design import Kernel
from .plan import Access, Bound, Buffer, Nest, Product, Step
from .program import Affine, Region, Statement, Stream
from .scalars import Operation, Sum, Variable


def print_block(block: Sequence[Step | Statement]) -> str:
    return "".join(f"{line}\n" for line in _Printer().lines(block, ""))


def _fields(node: Any) -> list[tuple[str, Any]]:
    return [(f.name, value) for f in fields(node) if (value := getattr(node, f.name)) not in (f.default, frozenset())]


def _named_parts(nest: Nest) -> dict[str, Any]:
    """The fields of a nest that stand for its loops or its product, with those by name."""
    loops = {"lane": nest.lane, "row": nest.row, "slide": nest.slide}
    parts: dict[str, Any] = {name: f"i{loop}" for name, loop in loops.items() if loop is not None}
    parts["extents"] = tuple(f"i{loop} < {extent}" for loop, extent in enumerate(nest.extents))
    parts["inputs"] = tuple("product" if port is None else port for port in nest.inputs)
    return parts | ({"reduced": tuple(f"i{loop}" for loop in sorted(nest.reduced))} if nest.reduced else {})


class _Printer:
    def __init__(self) -> None:
        self.variables: dict[Variable, int] = {}

    def lines(self, block: Sequence[Any], indent: str) -> Iterator[str]:
        for node in block:
            head, parts = f"{indent}{type(node).__name__.lower()}", dict(_fields(node))
            if isinstance(node, Nest):
                parts |= _named_parts(node)
            if not parts.keys() & {"label", "body", "cases"}:
                yield f"{head} {', '.join(map(self.text, parts.values()))}"
                continue
            yield f"{head} {parts.pop('label', '')}".rstrip()
            for name, value in parts.items():
                if name in ("test", "body", "cases") and isinstance(value, tuple):
                    for inner in value if name == "cases" else (value,):
                        yield from (f"{indent}  {name.rstrip('s')}:", *self.lines(inner, indent + "    "))
                else:
                    yield f"{indent}  {name}: {self.text(value)}"

    def text(self, node: Any) -> str:
        match node:
            case Variable():
                return f"{node.name}.{self.variables.setdefault(node, len(self.variables))}"
            case Operation():
                return f"{node.name}({self.text(node.left)}, {self.text(node.right)})"
            case Sum():
                return _sum(str(node.constant), [(self.text(term), scale) for term, scale in node.terms])
            case Affine():
                return _sum(self.text(node.base), [(f"i{loop}", stride) for loop, stride in enumerate(node.strides)])
            case Access():
                address = " + ".join([self.text(Affine(node.offset, node.strides)), *map(self.text, node.bounds)])
                lookup = f" by {self.text(node.lookup)}" if node.lookup else ""
                return f"{node.type} {node.buffer.name}[{address.removeprefix('0 + ')}]{lookup}"
            case Bound():
                return _sum("0", [(f"within({self.text(node.position)}, {node.size})", node.stride)])
            case Product():
                return f"{self.text(node.lhs)} × {self.text(node.rhs)}, summed in {node.arithmetic.sum_type}"
            case Stream():
                memory = "scratchpad" if node.region.entry is None else f"entry{node.region.entry}"
                skew = f" skew {node.skew}" if node.skew else ""
                return f"{node.region.name} in {memory}[{self.text(Affine(node.address, node.strides))}]{skew}"
            case Computation():
                names = {i: f"%{number}" for number, i in enumerate(node.instructions)}
                names |= {i: str(i.attrs.literal.value) for i in names if i.attrs.literal}
                names |= {i: f"in{number}" for number, i in enumerate(node.parameters)}
                steps = (
                    f"{names[i]} = {i.opcode}({', '.join(names[x] for x in i.operands)})" for i in names if i.operands
                )
                return f"{{{'; '.join(steps)}}}"
            case Buffer() | Region() | Kernel() | Enum() | ElementType():
                return node.name
            case tuple() | frozenset():
                return f"({', '.join(map(self.text, node))})"
        if is_dataclass(node) and type(node).__str__ is object.__str__:
            return f"({', '.join(f'{name}={self.text(value)}' for name, value in _fields(node))})"
        return str(node)


def _sum(constant: str, terms: list[tuple[str, int]]) -> str:
    products = [{1: "", -1: "-"}.get(scale, f"{scale}*") + term for term, scale in terms if scale]
    return " + ".join(products if products and constant == "0" else [constant, *products]).replace("+ -", "- ")
