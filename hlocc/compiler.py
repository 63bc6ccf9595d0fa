"""Compiles models, through the cache on disk."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, partial
from pathlib import Path

from .driver import keywords
from .driver.architectures import stages_for
from .driver.cache_keys import key_of, plugin_fingerprint
from .driver.generators import generate
from .driver.models import read_model
from .driver.options import Options
from .driver.parts import PARTS, emit_kinds
from .driver.stages import REPORT
from .executable import Executable
from .ir.hlo.module import Module
from .runtime.builds import folders
from .runtime.builds.folders import Files
from .runtime.builds.signature import Signature
from .support.cache import Cache, CacheError, digest, read_files, write_files
from .support.errors import Error
from .targets.load import load_target
from .targets.plugins import PluginKind

_EXECUTABLES = Cache("executables", most_bytes=1 << 30)


def compile(
    source: os.PathLike[str] | str | bytes,
    target: str | Path = "fpga",
    *,
    host_fallback: bool = True,
    module: int | str | None = None,
    dims: Mapping[str, int] | None = None,
    bound: int | Mapping[str, int] | None = None,
    constants_as_parameters: bool = False,
    keep_constants: Collection[str] = (),
    **settings: object,
) -> Executable:
    """Compiles a model's path, text or bytes. The keywords mirror the command line; others are `--set`s."""
    if bound is not None:
        bound = keywords.counts("bound", bound) if isinstance(bound, Mapping) else keywords.count("bound", bound)
    options = Options(
        keywords.target(target),
        settings,
        host_fallback,
        module,
        keywords.counts("dims", dims or {}),
        bound,
        constants_as_parameters,
        keywords.names("keep_constants", keep_constants or ()),
    )
    executable = Compiled(read_model(keywords.source(source), options).module, options)
    _ = executable.manifest  # Any refusal comes now.
    return executable


class Compiled(Executable):
    """A module that is compiled only as far as its uses need."""

    def __init__(self, module: Module, options: Options) -> None:
        self.stages = stages_for(module, load_target(options.target, options.settings), options)
        self._parts: dict[str, Files] = {}

    @property
    def module(self) -> Module:
        return self.stages.module

    @cached_property
    def signature(self) -> Signature:
        return Signature.of(self.module)

    def part(self, name: str) -> Files:
        if name not in self._parts:
            make = partial(PARTS[name].make, self.stages)
            self._parts[name] = _through_cache(digest(self._key, name), make) if PARTS[name].cached else make()
        return self._parts[name]

    def files(self, emit: Collection[str] | None = None) -> Files:
        built_in = emit_kinds()
        kinds = list(dict.fromkeys(built_in if emit is None else emit))
        plugged_in = [kind for kind in kinds if kind not in built_in]
        if plugged_in and (strange := [kind for kind in plugged_in if kind not in PluginKind.GENERATOR.names()]):
            raise Error(f"hlocc cannot emit {strange[0]}; it can emit {', '.join(emit_kinds(plugged_in=True))}")

        def make() -> Files:
            names = [name for name, part in PARTS.items() if part.emit in (None, *kinds)]
            files = {path: data for name in names for path, data in self.part(name).items()}
            for kind in plugged_in:
                files |= generate(kind, self.stages, files)
            return folders.listed(files | {REPORT: self.stages.report(files).encode()})

        sources = (plugin_fingerprint(PluginKind.GENERATOR, kind) for kind in plugged_in)
        return _through_cache(digest(self._key, "build", *sorted(kinds), *sources), make)

    @cached_property
    def _key(self) -> str:
        return key_of(self.stages)


def _through_cache(key: str, make: Callable[[], Files]) -> Files:
    made = cache(make)
    try:
        with _EXECUTABLES.entry(key, lambda folder: write_files(folder / "files", made())) as folder:
            files = made() if made.cache_info().currsize else read_files(folder / "files")
    except CacheError:  # Compiling needs no cache.
        files = made()
    return dict(sorted(files.items()))
