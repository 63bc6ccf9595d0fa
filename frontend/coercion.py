"""Gives a user's array the type that a model wants, if that loses nothing but a float's low bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hlocc.ir.hlo.numbers import iinfo
from hlocc.ir.hlo.shapes import UNBOUNDED, ArrayShape
from hlocc.ir.hlo.types import PRED, Array, ElementType, storable
from hlocc.support.errors import Error
from hlocc.support.wording import counted


def check_dims(dims: Sequence[int], shape: ArrayShape, name: str) -> None:
    fits = len(dims) == shape.rank and all(
        size == bound or (axis in shape.dynamic and (size < bound or bound == UNBOUNDED))
        for axis, (size, bound) in enumerate(zip(dims, shape.dims, strict=True))
    )
    if not fits:
        raise Error(f"{name} has the dimensions {list(dims)}, but the model's is {shape}")


def coerce_all(values: Sequence[Any], shapes: Sequence[ArrayShape]) -> list[Array]:
    if len(values) != len(shapes):
        raise Error(f"the model takes {counted(len(shapes), 'argument')}, not {len(values)}")
    return [coerce(value, shapes[index], f"arg{index}") for index, value in enumerate(values)]


def coerce(value: Any, shape: ArrayShape, name: str = "the array") -> Array:
    """A row-major array of the shape's type, with dynamic dimensions at their real size.

    It may share memory with `value`. Floats are rounded; any other change of a value is refused.
    """
    element = shape.type
    array = _as_array(value, element, name)
    check_dims(array.shape, shape, name)
    if array.dtype == element.dtype:
        return np.asarray(array, order="C")
    array = storable(array)
    if array.dtype.kind not in "biufc":
        raise Error(f"{name} holds {array.dtype}, not numbers that fit {element}")
    real = array if element.is_complex else array.real
    with np.errstate(all="ignore"):
        converted = real.astype(element.dtype, order="C")
        changed = (real != array) & ~np.isnan(real) | _changed(real, storable(converted), element)
    if changed.any():
        at = [int(index) for index in np.argwhere(changed)[0]]
        place = f"{name}{at}" if at else name
        raise Error(f"{place} is {array[tuple(at)]}, which {element} cannot hold; convert it yourself")
    return converted


def _as_array(value: Any, element: ElementType, name: str) -> Array:
    try:
        array = np.asarray(value)
        if isinstance(value, list | tuple) and element.is_integer and array.dtype.kind == "f":
            # NumPy makes floats of a list that mixes small integers with those past 2**63.
            exact = np.asarray(value, object)
            if all(isinstance(item, int) for item in exact.flat):
                return exact.astype(np.uint64)
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"{name} is not an array of {element}: {error}") from None
    # NumPy saves a type that it lacks as plain bytes.
    plain_bytes = array.dtype == np.dtype(f"V{element.bytes}")
    return array.view(element.dtype) if plain_bytes and element.dtype.isbuiltin != 1 else array


def _changed(old: Array, new: Array, element: ElementType) -> Array:
    """Where a conversion did more than round a float."""
    changed: Array
    if element is PRED:
        changed = (old != 0) & (old != 1)
    elif element.is_integer:
        changed = ~_within(old, element.dtype) | (new.astype(old.dtype) != old)
    elif old.dtype.kind in "biu":
        changed = (new.real.astype(old.dtype) != old) | (old.dtype.kind != "b" and ~_within(new.real, old.dtype))
    else:
        changed = np.isfinite(old) & ~np.isfinite(new) | np.isnan(old) & ~np.isnan(new)
    return np.asarray(changed)


def _within(values: Array, dtype: np.dtype[Any]) -> Array:
    bounds = iinfo(dtype.newbyteorder("=") if dtype.kind in "iu" else dtype)
    # The upper bound is a power of two, so it is exact as a float too.
    wide = values if values.dtype.kind in "iu" else values.astype(np.promote_types(values.dtype, np.float64))
    return np.asarray((wide >= int(bounds.min)) & (wide < int(bounds.max) + 1))
