"""Nested values, and the flat lists of arrays that users pass and get."""

from collections.abc import Iterator, Sequence

import numpy as np

from hlocc.support.errors import Error
from hlocc.support.wording import counted

from .ops.base import Value, dims_of
from .shapes import UNBOUNDED, ArrayShape, Shape, TupleShape, leaves
from .types import Array


def flatten(value: Value) -> list[Array]:
    """The arrays in a value, depth first, tokens left out."""
    if isinstance(value, tuple):
        return [leaf for element in value for leaf in flatten(element)]
    return [] if value is None else [value]


def unflatten(shape: Shape, arrays: Iterator[Array]) -> Value:
    """Takes as many arrays as `shape` has leaves."""
    if isinstance(shape, TupleShape):
        return tuple(unflatten(element, arrays) for element in shape.elements)
    return next(arrays) if isinstance(shape, ArrayShape) else None


def checked(shape: Shape, arrays: Sequence[Array], noun: str) -> Value:
    """A value of `shape` made from a user's arrays. `noun` names one of them in a refusal."""
    slots = list(leaves(shape))
    if len(arrays) != len(slots):
        raise Error(f"the module takes {counted(len(slots), noun)}, but got {len(arrays)}")
    pairs = enumerate(zip(arrays, slots, strict=True))
    return unflatten(shape, (_checked_array(np.asarray(x), slot, f"{noun} {i}") for i, (x, slot) in pairs))


def _checked_array(x: Array, slot: ArrayShape, name: str) -> Array:
    if UNBOUNDED in slot.dims:
        raise Error(f"{name} is {slot}, which has no bound; give one with --bound")
    pairs = zip(x.shape, dims_of(slot), strict=False)
    if x.ndim != slot.rank or not all(n == dim.size or (dim.dynamic and n < dim.size) for n, dim in pairs):
        raise Error(f"{name} must be {slot}, but its dimensions are {list(x.shape)}")
    if x.dtype == slot.type.dtype:
        return x
    # A file stores the types that NumPy lacks in wider ones.
    stored = slot.type.dtype.isbuiltin != 1 and x.dtype.kind in ("f" if slot.type.is_float else "iu")
    if not stored:
        raise Error(f"{name} must be {slot}, but its type is {x.dtype}")
    return x.astype(slot.type.dtype)
