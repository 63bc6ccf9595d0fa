"""The launch queue: one thread owns the device, and gives each launch that is ready to a free core."""

import logging
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from hlocc.ir.core.program import Channel
from hlocc.support.errors import DeviceError, Error

from .allocator import OutOfMemory
from .device import Blocked, Device, Finished
from .feeds import GLANCE_SECONDS
from .launch import ProgramRun

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

_FIRST_SLICE_CYCLES = 256
_SLICE_SECONDS = 0.05
"""The cores run in slices, which grow to about this long. New work is noticed between them."""
_EVENT_CYCLES = 64
"""What reading one core's registers may add to a wait."""


class Request(ABC):
    """A launch as the queue sees it. All of its methods run in the queue's thread."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    @abstractmethod
    def is_interrupted(self) -> bool: ...

    @abstractmethod
    def prepare(self) -> ProgramRun: ...

    @abstractmethod
    def complete(self, launch: ProgramRun, event: Finished | None) -> None: ...

    @abstractmethod
    def fail(self, error: BaseException) -> None: ...


@dataclass
class _Running:
    """A launch that is on a core.

    One that is `abandoned` has failed, but its core has yet to stop, and so it keeps its buffers. `event` is one that
    has yet to be answered, since a feed's queue is not ready. The other cores go on meanwhile.
    """

    request: Request
    launch: ProgramRun
    began: int
    cycles: int = 0
    abandoned: bool = False
    event: Blocked | Finished | None = None


class Scheduler:
    """The queue of one device's launches, and the thread that runs them.

    A cycle limit that is not `strict` is only there to end a hang, so it starts over with each item that is fed.
    """

    def __init__(self, device: Device, cycle_limit: int, *, strict: bool) -> None:
        self._strict = strict
        self.cycles = self.elapsed_cycles = self.launches = 0
        self._device = device
        self._cycle_limit = cycle_limit
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._waiting: list[Request] = []
        self._running: dict[int, _Running] = {}
        self._busy_until = 0
        self._slice_cycles = _FIRST_SLICE_CYCLES
        self._broken: BaseException | None = None
        self._closed = False
        self._gate = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="hlocc-device", daemon=True)
        self._thread.start()

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def is_broken(self) -> bool:
        return self._broken is not None

    def call(self, action: Callable[[], _T]) -> _T:
        """Runs `action` in the queue's thread, while the cores stand still."""
        if self.is_current_thread:
            return action()
        future: Future[_T] = Future()

        def run() -> None:
            try:
                future.set_result(action())
            except BaseException as error:
                future.set_exception(error)

        self._post(run)
        return future.result()

    def enqueue(self, request: Request) -> None:
        self._post(lambda: self._waiting.append(request))

    def attend(self) -> None:
        """Serves the other threads. The queue's thread calls it while a feed keeps the host waiting."""
        while not self._inbox.empty():
            self._inbox.get()()
        if self._broken:
            raise self._broken

    def close(self, *, finish: bool) -> None:
        """Stops taking work. Queued launches fail, unless it is asked to `finish` them."""
        with self._gate:
            self._closed = True
            self._inbox.put(lambda: None)
        try:
            if finish and not self.is_current_thread:
                self._thread.join()
        finally:
            self._broken = self._broken or Error("the device was closed")
            self._device.close()

    def _post(self, action: Callable[[], None]) -> None:
        with self._gate:
            if self._closed:
                raise Error("the device was closed")
            self._inbox.put(action)

    def _work(self) -> None:
        while True:
            closed = self._closed
            try:
                self.attend()
                self._step()
            except BaseException as error:
                self._broken = self._broken or error
            if self._broken:
                self._fail_all(self._broken)
            if not self._running and not self._waiting:
                if closed:
                    return
                if not self._closed:
                    self._inbox.get()()

    def _step(self) -> None:
        if self._running and all(run.abandoned for run in self._running.values()):
            self._device.reset()
            self._running.clear()
        while (core := self._free_core()) is not None and self._start_next(core):
            self._slice_cycles = _FIRST_SLICE_CYCLES
        if self._running and all(run.event or run.abandoned for run in self._running.values()):
            time.sleep(GLANCE_SECONDS)
        if moving := [run for run in self._running.values() if not run.event]:
            for event in self._wait(moving):
                self._note(event)
        for core, run in list(self._running.items()):
            if run.event:
                self._answer(run, run.event)
            if core in self._running and run.cycles > self._cycle_limit and not (run.abandoned or run.event):
                self._abandon(core, run, self._overrun())
            if core in self._running and run.request.is_interrupted() and not run.abandoned:
                self._abandon(core, run, Error("the launch was interrupted"))

    def _free_core(self) -> int | None:
        if any(run.abandoned for run in self._running.values()):
            return None  # If that core does not stop, the others are to drain, so that a reset can come.
        return next((core for core in range(self._device.cores or 1) if core not in self._running), None)

    def _start_next(self, core: int) -> bool:
        request = next((request for request in self._waiting if request.is_ready()), None)
        if request is None:
            return False
        try:
            launch = request.prepare()
            launch.begin()
            if not self._device.cores:
                request.complete(launch, None)
        except BaseException as error:  # A feed is the user's code, and may even call `sys.exit`.
            if isinstance(error, OutOfMemory) and self._running:
                return False  # There may be room once those are done.
            request.fail(error)
        else:
            if self._device.cores:
                if not self._running:
                    self._busy_until = self._device.now
                began = self._device.now
                self._device.start(core, launch.table)
                self._running[core] = _Running(request, launch, began)
                self.launches += 1
        self._waiting.remove(request)
        return True

    def _wait(self, moving: list[_Running]) -> list[Blocked | Finished]:
        before, clock = self._device.now, time.monotonic()
        longest = max((run.cycles for run in moving if not run.abandoned), default=0)
        events = self._device.wait(min(self._slice_cycles, max(self._cycle_limit - longest, 0) + 1))
        spent = self._device.now - before
        for run in moving:
            run.cycles += max(spent - len(events) * _EVENT_CYCLES, 1)
        if time.monotonic() - clock >= _SLICE_SECONDS:
            _log.info(f"Running: {longest + spent:,} cycles")
        elif not events:
            self._slice_cycles = min(2 * self._slice_cycles, 1 << 24)
        return events

    def _note(self, event: Blocked | Finished) -> None:
        run = self._running[event.core]
        run.event = event
        if isinstance(event, Finished):
            self._count(run.began + event.delay, event.cycles)

    def _answer(self, run: _Running, event: Blocked | Finished) -> None:
        try:
            if run.abandoned:
                pass
            elif not run.launch.can_go_on(event):
                return
            elif isinstance(event, Blocked):
                self._device.grant(event.core, event.channel, run.launch.serve(event))
                if event.channel is Channel.INFEED and not self._strict:
                    run.cycles = 0
            elif self._strict and event.cycles > self._cycle_limit:
                raise self._overrun()
            else:
                run.request.complete(run.launch, event)
        except BaseException as error:
            self._abandon(event.core, run, error)
        run.event = None
        if isinstance(event, Finished):
            del self._running[event.core]

    def _count(self, began: int, cycles: int) -> None:
        """Adds a finished run to the totals. `_busy_until` is the last cycle that they already count as busy."""
        self.cycles += cycles
        self.elapsed_cycles += max(began + cycles - self._busy_until, 0)
        self._busy_until = max(self._busy_until, began + cycles)

    def _abandon(self, core: int, run: _Running, error: BaseException) -> None:
        run.abandoned = True
        run.request.fail(error)
        if not isinstance(run.event, Finished):
            self._device.stop(core)

    def _overrun(self) -> DeviceError:
        return DeviceError(
            f"the design ran past {self._cycle_limit:,} cycles; --max-cycles, or max_cycles in Python, sets that limit"
        )

    def _fail_all(self, error: BaseException) -> None:
        for request in [
            *(run.request for run in self._running.values() if not run.abandoned),
            *self._waiting,
        ]:
            request.fail(error)
        self._running.clear()
        self._waiting.clear()
