"""An open device, as users see it."""

import threading
import weakref
from collections.abc import Collection
from concurrent.futures import CancelledError, Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from hlocc.frontend.coercion import coerce
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import TYPES, Array
from hlocc.support.errors import DeviceError, Error
from hlocc.support.wording import counted

from .buffers import Buffer, BufferValue
from .builds.image import Image
from .device import Device, Finished
from .feeds import Ends, Items, Patience, Sink
from .launch import ProgramRun
from .memory import DeviceMemory
from .scheduler import Request, Scheduler

FEED_TIMEOUT = 10.0
_LOST = "this buffer's contents were lost, since the launch that was updating it in place failed"


@dataclass(frozen=True)
class Stats:
    """Running totals. `cycles` sums the cores' own counts; `elapsed_cycles` is the time that any was busy.

    The bytes are those of constants, arguments, results, feeds and the host's share. `modelled_cycles` is no
    measurement: the HLS C++ has no clock, and models its time instead.
    """

    cycles: int = 0
    launches: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    elapsed_cycles: int = 0
    modelled_cycles: int = 0


class Submission(Future[list[Any]]):
    """The future of a launch's results. `buffers` has those that are kept, by number, from the start."""

    def __init__(self) -> None:
        super().__init__()
        self.buffers: dict[int, Buffer] = {}
        self._interrupted = False


class Session:
    """A device with one program loaded. Any thread may use it."""

    def __init__(
        self, image: Image, device: Device, max_cycles: int | None = None, feed_timeout: float = FEED_TIMEOUT
    ) -> None:
        self._image, self._device = image, device
        self._memory = DeviceMemory(device)
        try:
            self._constants = self._memory.allocate(len(image.constants), "the constants")
            self._memory.write(self._constants.address, image.constants)
        except BaseException:
            with suppress(DeviceError):
                device.close()
            raise
        self._submitting = threading.RLock()
        self._scheduler = Scheduler(device, max_cycles or image.cycle_limit, strict=max_cycles is not None)
        self._patience = Patience(feed_timeout, self._scheduler.attend)
        # Launches and buffers refer to their session, so one that is collected has neither.
        self._finalizer = weakref.finalize(self, self._scheduler.close, finish=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._finalizer.detach()
        with suppress(DeviceError) if error_type else nullcontext():  # A lost board must not hide the first error.
            self._scheduler.close(finish=error_type is None)

    def close(self) -> None:
        """Waits for the launches that were submitted, and ends the simulator."""
        self.__exit__(None)

    @property
    def stats(self) -> Stats:
        queue, memory = self._scheduler, self._memory
        traffic = memory.bytes_to_device, memory.bytes_from_device
        return Stats(queue.cycles, queue.launches, *traffic, queue.elapsed_cycles, self._device.modelled_cycles)

    @property
    def is_broken(self) -> bool:
        """Whether the device has failed or was closed, so that it can run nothing more."""
        return self._scheduler.is_broken

    def put(self, array: Any) -> Buffer:
        """Sends an array that any number of launches can then take as an argument."""
        return Buffer(self, self._store(array))

    def run(
        self,
        *arguments: Any,
        keep: bool | Collection[int] = False,
        infeed: Items = (),
        outfeed: Sink | None = None,
    ) -> list[Any]:
        """Like `submit`, but waits for the results. Ctrl-C ends the launch, and leaves the device open."""
        self._refuse_in_callback()
        future = self.submit(*arguments, keep=keep, infeed=infeed, outfeed=outfeed)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            future._interrupted = True
            raise

    def submit(
        self,
        *arguments: Any,
        keep: bool | Collection[int] = False,
        infeed: Items = (),
        outfeed: Sink | None = None,
    ) -> Submission:
        """Queues a launch on flat arguments, each an array or a `Buffer`. Any failure goes to the future.

        The results are NumPy arrays, but for those that `keep` lists: they stay on the device, as `Buffer`s.
        A buffer that the module aliases with a result holds that result from now on. If the launch updates it in
        place and then fails, the buffer holds nothing: any use raises, until `update` gives it new contents.
        An item of `infeed` is an array or a tuple of them. `outfeed` is given the arrays of each item.
        Either may be a `queue.Queue`, on which the launch waits; None in that of the infeed ends it.
        """
        future = Submission()
        with self._submitting:
            try:
                request = _Request(self, future, self._checked(arguments), Ends(infeed, outfeed, self._patience))
                kept, donated = self._kept(keep), self._donated(arguments)
            except Error as error:
                future.set_exception(error)
                return future
            request.promised = {number: BufferValue() for number in (*kept, *donated)}
            request.previous = {number: buffer._current(self) for number, buffer in donated.items()}
            updated = (donated[result] for result, _ in self._image.in_place if result in donated)
            request.earlier = [end for buffer in updated for end in buffer._readers.copy()]
            for buffer in (given for given in arguments if isinstance(given, Buffer)):
                buffer._read_until(future)
            request.kept = {n: donated.get(n) or Buffer(self, request.promised[n]) for n in kept}
            future.buffers.update(request.kept)
            self._scheduler.enqueue(request)
            for number, buffer in donated.items():
                buffer._value = request.promised[number]
        return future

    def _checked(self, arguments: tuple[Any, ...]) -> list[BufferValue | Array]:
        slots = self._image.arguments
        if len(arguments) != len(slots):
            raise Error(f"the model takes {counted(len(slots), 'argument')}, not {len(arguments)}")
        return [
            given._current(self) if isinstance(given, Buffer) else coerce(given, slot.shape, f"arg{n}").copy()
            for n, (given, slot) in enumerate(zip(arguments, slots, strict=True))
        ]

    def _kept(self, keep: bool | Collection[int]) -> list[int]:
        numbers = range(len(self._image.results))
        if isinstance(keep, bool):
            return list(numbers) if keep else []
        if not (isinstance(keep, Collection) and all(isinstance(number, Integral) for number in keep)):
            raise Error(f"keep must be True, False or a list of results' numbers, not {keep!r}")
        if strange := [number for number in keep if number not in numbers]:
            raise Error(f"keep lists result {strange[0]}, but the model gives {counted(len(numbers), 'result')}")
        return list(map(int, keep))

    def _donated(self, arguments: tuple[Any, ...]) -> dict[int, Buffer]:
        """The buffers that are to hold results, by the results' numbers."""
        donors: dict[Buffer, int] = {}
        aliases = [(result, n) for result, n in self._image.aliases if isinstance(arguments[n], Buffer)]
        for _, n in aliases:
            if (first := donors.setdefault(arguments[n], n)) != n:
                raise Error(f"arg{first} and arg{n} are one buffer, but each is to hold a result; put the array twice")
        return {result: arguments[n] for result, n in aliases}

    def _store(self, given: Any) -> BufferValue:
        array, shape = _laid_out(given, [slot.shape for slot in self._image.arguments])
        packed = any(slot.packed and slot.shape == shape for slot in self._image.arguments)
        name = f"a buffer of {shape}"
        return BufferValue(self._scheduler.call(lambda: self._memory.store(array, shape, name, packed=packed)))

    def _load(self, buffer: Buffer) -> Array:
        loading: Future[None] = Future()
        try:
            with self._submitting:
                value = buffer._current(self)
                buffer._read_until(loading)
            if not value.stored.done():
                self._refuse_in_callback()
            stored = value.stored.result()
            return self._scheduler.call(lambda: self._memory.load(stored))
        finally:
            loading.set_result(None)

    def _refuse_in_callback(self) -> None:
        if self._scheduler.is_current_thread:
            raise Error("a feed or a future's callback cannot wait for a launch on its own device")


def _laid_out(given: Any, parameters: list[ArrayShape]) -> tuple[Array, ArrayShape]:
    """The array and shape that a buffer stores. It is converted only if the parameters that it fits have one type."""
    fitting = []
    for shape in dict.fromkeys(parameters):
        with suppress(Error):
            fitting.append((coerce(given, shape), shape))
            if shape.type.dtype == getattr(given, "dtype", None):
                return fitting[-1]
    if len({shape.type for _, shape in fitting}) == 1:
        return fitting[0]
    with suppress(ValueError, TypeError):
        array = np.asarray(given)
        for element in TYPES.values():
            if element.dtype == array.dtype.newbyteorder("="):
                return array, ArrayShape(element, array.shape)
    raise Error(f"only an array of numbers can be put on the device, and this {type(given).__name__} is none")


@dataclass(eq=False)
class _Request(Request):
    """A submitted launch. By result, `promised` has the values that buffers wait for, `previous` the donors' own."""

    session: Session
    future: Submission
    arguments: list[BufferValue | Array]
    ends: Ends
    promised: dict[int, BufferValue] = field(default_factory=dict)
    previous: dict[int, BufferValue] = field(default_factory=dict)
    kept: dict[int, Buffer] = field(default_factory=dict)
    earlier: list[Future[Any]] = field(default_factory=list)  # the readers of what it is to update in place
    overwritten: set[int] = field(default_factory=set)  # the results whose donors it has been given to write to

    def is_ready(self) -> bool:
        values = (given.stored for given in self.arguments if isinstance(given, BufferValue))
        return all(future.done() for future in (*values, *self.earlier))

    def is_interrupted(self) -> bool:
        return self.future._interrupted

    @cached_property
    def _is_wanted(self) -> bool:
        """Whether the launch was not cancelled. After this call it can no longer be."""
        return self.future.set_running_or_notify_cancel()

    def prepare(self) -> ProgramRun:
        if not self._is_wanted:
            raise CancelledError("it was cancelled")
        image, memory = self.session._image, self.session._memory
        stored = [
            given.as_argument(slot, memory, f"arg{n}")
            if isinstance(given, BufferValue)
            else memory.store(given, slot.shape, f"arg{n}", packed=slot.packed)
            for n, (given, slot) in enumerate(zip(self.arguments, image.arguments, strict=True))
        ]
        overwritten = set()
        for result, n in image.in_place:
            if sum(other is stored[n] for other in stored) == 1:
                overwritten.add(result)
            else:  # It is another argument too, which must not change.
                stored[n] = memory.store(memory.load(stored[n]), stored[n].shape, f"arg{n}", packed=stored[n].packed)
        launch = ProgramRun(image, memory, self.session._constants, stored, self.ends)
        self.overwritten = overwritten
        return launch

    def complete(self, launch: ProgramRun, event: Finished | None) -> None:
        results = launch.end(event)
        given = [self.kept.get(n) or self.session._memory.load(result) for n, result in enumerate(results)]
        for number, value in self.promised.items():
            value.stored.set_result(results[number])
        self.future.set_result(given)

    def fail(self, error: BaseException) -> None:
        """Fails the launch. A donated buffer keeps what it had, unless the launch may have written to it."""
        for number, value in self.promised.items():
            old = self.previous.get(number)
            if old and number in self.overwritten:
                value.stored.set_exception(Error(f"{_LOST}: {error}"))
            elif old and old.stored.done() and not old.stored.exception():
                value.stored.set_result(old.stored.result())
            else:
                value.stored.set_exception(error)
        if self._is_wanted:
            self.future.set_exception(error)
