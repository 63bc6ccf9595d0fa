"""Arguments and results: checked against their shapes, and kept in `.npz` files. Nothing is unpickled."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hlocc.ir.hlo.shapes import UNBOUNDED, ArrayShape
from hlocc.ir.hlo.types import F64, Array, storable
from hlocc.support import limits
from hlocc.support.errors import Error, Location
from hlocc.support.files import write_whole
from hlocc.support.wording import counted

from .coercion import check_dims, coerce

_COMPRESSIONS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
"""The compressions that are accepted. Python expands the others with no bound on memory."""
_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


@dataclass(frozen=True, slots=True)
class Case:
    """A test case: the arrays of an `.npz`, with None for what it lacks.

    The feeds have their items along the first axis. The tolerances have one entry for each result.
    `unused` has the keys that mean nothing to the model.
    """

    arguments: Sequence[Array] = ()
    results: Sequence[Array] | None = None
    infeed: Array | None = None
    outfeed: Array | None = None
    rtol: Sequence[float] | None = None
    atol: Sequence[float] | None = None
    unused: Sequence[str] = ()


def read_case(
    path: Path,
    parameters: Sequence[ArrayShape],
    results: Sequence[ArrayShape] | None = None,
    *,
    names: Sequence[str] = (),
    infeed: ArrayShape | None = None,
    outfeed: ArrayShape | None = None,
) -> Case:
    """Reads an `.npz`, or an `.npy` that is the only argument. Every array gets its shape's type.

    An argument's key is `arg0`, NumPy's `arr_0`, or its entry in `names`, with or without XLA's numeric
    suffix. `infeed` and `outfeed` are the shapes of one item. Only what is given a shape is read.
    Letter case does not matter, except in a parameter's name.
    """
    with _open(path) as stored:
        keys = _usual_spellings(list(stored), names)
        members = {key: stored[written] for key, written in keys.items()}

        def load(key: str, shape: ArrayShape) -> Array:
            with members[key]() as stream:
                return coerce(_read_array(stream, key, shape), shape, key)

        def feed(key: str, item: ArrayShape | None) -> Array | None:
            return load(key, _stacked(item)) if item is not None and key in members else None

        def tolerance(key: str) -> list[float] | None:
            if results is None or key not in members:
                return None
            with members[key]() as stream:
                values = _read_array(stream, key).reshape(-1)
            if values.size != 1 and values.size < len(results):
                raise Error(f"{key} has {values.size} values for {len(results)} results")
            numbers: list[float] = coerce(values, ArrayShape(F64, values.shape), key).tolist()
            if wrong := [number for number in numbers if not 0 <= number < math.inf]:
                raise Error(f"{key} holds {wrong[0]}, but a tolerance is a finite number from 0")
            return numbers * max(len(results), 1) if len(numbers) == 1 else numbers

        taken = _required_keys(list(members), parameters, names)
        others = [key for key in members if key not in taken]
        result_keys = _result_keys(others, results)
        feeds = [key for key, item in (("infeed0", infeed), ("outfeed0", outfeed)) if item is not None]
        return Case(
            list(map(load, taken, parameters)),
            list(map(load, result_keys, results)) if results is not None and result_keys else None,
            feed("infeed0", infeed),
            feed("outfeed0", outfeed),
            tolerance("rtol"),
            tolerance("atol"),
            [keys[key] for key in others if key not in feeds and not re.fullmatch(r"out\d+|[ra]tol", key)],
        )


def read_arrays(path: Path) -> dict[str, Array]:
    """Every array of an `.npz`, as it is stored."""
    arrays: dict[str, Array] = {}
    with _open(path) as members:
        for key, opened in members.items():
            with opened() as stream:
                arrays[key] = _read_array(stream, key)
            limits.MEMORY_BYTES.check(sum(array.nbytes for array in arrays.values()), "the file")
    return arrays


def write_case(path: Path, case: Case) -> None:
    """Writes a case as an `.npz`, atomically. The same case always gives the same bytes."""
    arrays = {f"arg{index}": array for index, array in enumerate(case.arguments)}
    arrays |= {f"out{index}": array for index, array in enumerate(case.results or ())}
    others = {"infeed0": case.infeed, "outfeed0": case.outfeed, "rtol": case.rtol, "atol": case.atol}
    arrays |= {key: np.asarray(value) for key, value in others.items() if value is not None}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as stream:
                npy.write_array(stream, storable(np.asarray(array)), allow_pickle=False)
        archive.comment = _signature(archive)
    write_whole(path, buffer.getvalue())


def written_by_hlocc(path: Path) -> bool:
    """Whether `write_case` made the file as it stands, so that replacing it loses nothing of the user's."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _signature(archive)
    except (OSError, *_DAMAGE):
        return False


def _signature(archive: zipfile.ZipFile) -> bytes:
    """The comment that marks an archive as hlocc's. It covers the contents, since it survives a user's edits."""
    contents = ascii([(member.filename, member.CRC) for member in archive.infolist()])
    return f"written by hlocc, {zlib.crc32(contents.encode()):08x}".encode()


@contextmanager
def _open(path: Path) -> Iterator[Mapping[str, Callable[[], IO[bytes]]]]:
    """Gives a way to open each array, and gives every failure the file's name."""
    location = Location(str(path))
    try:
        with path.open("rb") as stream:
            magic = stream.read(len(npy.MAGIC_PREFIX))
        if magic == npy.MAGIC_PREFIX:
            yield {"arg0": lambda: path.open("rb")}
        elif not magic.startswith(b"PK"):
            raise Error(
                "is not an .npz or .npy file; load it in Python, and save the arguments with"
                " np.savez(path, arg0=x, arg1=y)"
            )
        else:
            with zipfile.ZipFile(path) as archive:
                if any(member.compress_type not in _COMPRESSIONS for member in archive.infolist()):
                    raise Error("is compressed in a way that NumPy never writes; save it with np.savez_compressed")
                yield {name.removesuffix(".npy"): partial(archive.open, name) for name in archive.namelist()}
    except Error as error:
        raise Error(error.message, location) from None
    except OSError as error:
        raise Error(f"cannot be read: {error.strerror or error}", location) from None
    except _DAMAGE as error:
        raise Error(f"is not a whole .npz or .npy file: {str(error)[:200]}", location) from None


def _read_array(stream: IO[bytes], key: str, shape: ArrayShape | None = None) -> Array:
    """Reads one array, and checks its header first, so that a small file cannot ask for much memory."""
    old = npy.read_magic(stream) == (1, 0)
    dims, _, dtype = npy.read_array_header_1_0(stream) if old else npy.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise Error(f"{key} holds pickled Python objects, which hlocc never loads; save arrays of numbers")
    if shape is not None:
        check_dims(dims, shape, key)
    limits.TENSOR_BYTES.check(math.prod(dims) * dtype.itemsize, key)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _stacked(item: ArrayShape) -> ArrayShape:
    return ArrayShape(item.type, (UNBOUNDED, *item.dims), (0, *(axis + 1 for axis in item.dynamic)))


def _usual_spellings(keys: list[str], names: Sequence[str]) -> dict[str, str]:
    """The keys of a file, each under its lower-case spelling if the format has one for it."""
    usual: dict[str, str] = {}
    named = {*names, *map(_stem, names)}
    for key in keys:
        known = key not in named and re.fullmatch(r"(arg|arr_|out|infeed|outfeed)\d+|[ra]tol", key.lower())
        if (other := usual.setdefault(key.lower() if known else key, key)) != key:
            raise Error(f"holds both {other} and {key}; keep one")
    return usual


def _stem(name: str) -> str:
    return re.sub(r"\.\d+$", "", name)


def argument_keys(keys: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """The key of each argument of those names, or None where there is none."""
    stems = list(map(_stem, names))
    found: list[str | None] = []
    for index, (name, stem) in enumerate(zip(names, stems, strict=True)):
        spellings = [f"arg{index}", f"arr_{index}", name, *[stem] * (stems.count(stem) == 1)]
        # A parameter may be named like another's position, as `arg1` for the first: positions come first.
        found.append(next((key for key in spellings if key and key in keys and key not in found), None))
    for extra in (f"arg{len(found)}", f"arr_{len(found)}"):
        if extra in keys and extra not in found and None not in found:
            raise Error(f"holds {extra}, but the model takes {counted(len(found), 'argument')}")
    return found


def _required_keys(keys: list[str], parameters: Sequence[ArrayShape], names: Sequence[str]) -> list[str]:
    found = argument_keys(keys, [*names, *[""] * len(parameters)][: len(parameters)])
    if None in found:
        index, held = found.index(None), ", ".join(keys[:8]) + (", ..." if len(keys) > 8 else "") or "nothing"
        named = f" ({names[index]})" if index < len(names) else ""
        raise Error(f"lacks arg{index}{named}, a {parameters[index]}; it holds {held}")
    return [key for key in found if key]


def _result_keys(keys: list[str], results: Sequence[ArrayShape] | None) -> list[str]:
    found = {key for key in keys if re.fullmatch(r"out\d+", key)}
    if results is None or not found:
        return []
    wanted = [f"out{index}" for index in range(len(results))]
    if found != set(wanted):
        raise Error(f"holds {', '.join(sorted(found)[:8])}, but the model gives {counted(len(results), 'result')}")
    return wanted
