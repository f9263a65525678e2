"""`Device`: one place where arrays live and kernels run."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

from rocarray import caches, interrupts
from rocarray.backends import discovery, forking, kinds
from rocarray.backends.base import Backend, Launcher
from rocarray.backends.errors import (
    DeviceError,
    DeviceUnavailableError,
    refuse_after_fork,
)
from rocarray.ir.kernel import Kernel, Launch
from rocarray.ir.target import Target
from rocarray.runtime import blocks, display, open_captures, profiling
from rocarray.runtime.bundles import Bundler
from rocarray.runtime.default_choice import choose_default
from rocarray.runtime.kernel_cache import KernelCache
from rocarray.runtime.pool import Pool, format_bytes

MAX_PLANS = 16384

_T = TypeVar("_T")
_opened: dict[str, Device] = {}
_opening = threading.RLock()
_entered: contextvars.ContextVar[tuple[Device, ...]] = contextvars.ContextVar("devices", default=())
_default: Device | None = None
_made: blocks.WeakList[Device] = []


class Backlog(Protocol):
    """A device's deferred work."""

    def flush(self, queue: blocks.Queue | None = None, *, everything: bool = False) -> None:
        """Queue the work of one stream, or of all. See core/backlog.py."""


class Device:
    """A device by name: `"hip:0"`, `"cuda:0"`, `"cpu"`, or `"cpu:gfx942"` to emulate that chip.

    Without a name, the current default. A device asked for by name never falls back to another:
    DeviceUnavailableError says why it cannot be had. In a `with` block it is the default for new
    arrays of that thread.
    """

    __module__ = "rocarray"  # for pickles

    name: str
    #: "hip", "cuda" or "cpu".
    kind: str
    backend: Backend
    target: Target
    pool: Pool
    kernels: KernelCache
    #: Prepared work, by operation and layouts. Look up with `plans.get`; add with `remember`.
    plans: dict[Hashable, Any]
    #: The same for what depends on no layout, where shapes that keep changing cannot push it out.
    programs: dict[Hashable, Any]
    #: `pool.current`, which every operation looks at.
    current: blocks.CurrentQueue
    #: Results of fewer elements are recorded as expressions, in arrays that are listed here.
    small_size: int
    recorded: blocks.WeakList[Any]
    #: Set by the first deferred operation.
    backlog: Backlog | None
    #: Whether any stream but the default one was ever made.
    has_streams: bool
    #: How many graphs have been launched. Nothing tells what one writes.
    replays: int
    #: What `report_faults` is to run, and the stream that must have finished first.
    checks: dict[Callable[[], None], blocks.Queue]
    #: Held to wait for the whole device, to begin a capture, and throughout those of `jit`.
    waiting: threading.RLock
    #: Whether compiling is free, because this device only plans.
    plans_only = False
    #: What every operation is told once the GPU has failed for good.
    _lost: str | None = None
    #: Whether it is a GPU that the parent of this process had opened.
    _is_inherited = False
    #: The stream that last called BLAS or the solver.
    _handle_user: blocks.Arena
    _bundler: Bundler

    def __new__(cls, name: DeviceLike = None) -> Device:
        if name is None:
            return default_device()
        if isinstance(name, Device):
            return name
        if not isinstance(name, str):
            raise TypeError(f"a device is a Device or a name such as 'hip:0', not {name!r}")
        return _opened.get(name) or _open(name)

    @classmethod
    def over(cls: type[_D], name: str, backend: Backend) -> _D:
        """A device on any back end, known only to the caller."""
        device = object.__new__(cls)
        device.name = name
        device.kind = name.partition(":")[0]
        device.backend = backend
        device.target = backend.compiler.target
        device.pool = Pool(name, backend)
        device.kernels = KernelCache(backend)
        device._bundler = Bundler(device.pool.held, backend.compiler, device.kernels, device._load)
        device.plans, device.programs = {}, {}
        device.current, device.small_size, device.recorded = device.pool.current, 0, []
        device.backlog = None
        device.has_streams = False
        device.replays = 0
        device.checks = {}
        device.waiting = threading.RLock()
        device._handle_user = device.pool.default_queue.own_arena
        if context := getattr(backend, "context", None):
            context.on_loss = _after_loss
        _made.append(weakref.ref(device, _made.remove))
        return device

    @property
    def stream(self) -> int:
        """The handle of the stream that this thread's work is queued on."""
        return self.pool.current.queue.handle

    @property
    def id(self) -> int:
        """Its number for `rocarray.cupy`, where the process's default device is 0."""
        return traded_number(self.kind, kinds.parse_name(self.name).number)

    @property
    def model(self) -> str:
        """The product's name."""
        return self.backend.model

    @property
    def arch(self) -> str:
        """The chip that kernels are built for, such as `gfx1100`."""
        return self.target.name

    @property
    def wave_size(self) -> int:
        return self.target.wave

    @property
    def features(self) -> dict[str, bool]:
        """Whether each vendor library is usable. Asking loads them."""
        return self.backend.features()

    def synchronize(self) -> None:
        """Wait for all of this device's work, deferred work included."""
        with self.waiting:
            if open_captures.any_block(self.pool):
                refuse_in_capture("synchronize")
            self.flush()
            self.pool.wait()
        self.report_faults()

    def flush(self, queue: blocks.Queue | None = None, *, everything: bool = False) -> None:
        if self.backlog is not None:
            self.backlog.flush(queue, everything=everything)
        if self.has_streams:
            self.pool.note_wait(queue)

    def report_faults(self) -> None:
        """Raise what the graphs that have finished by now have found, such as a bad index."""
        if not self.checks or self.pool.capturing:
            return
        due, self.checks = self.checks, {}
        try:
            # Asked first, because a check queues work of its own.
            is_done = self.backend.queues.stream_is_done
            for check in [check for check, queue in due.items() if is_done(queue.handle)]:
                del due[check]
                check()
        finally:
            self.checks.update(due)

    def new_queue(self, non_blocking: bool) -> blocks.Queue:
        """A new stream, which is destroyed once nothing refers to it."""
        if not self.has_streams:
            self.synchronize()  # the new stream may use any array at once
            self.pool.note_wait(None)
            self.has_streams = True
        self.pool.sweep()
        queues = self.backend.queues
        arena = self.pool.new_arena(queues.create_stream(bool(non_blocking)))

        def destroy() -> None:
            arena.closed = True
            queues.destroy_stream(arena.stream)

        queue = blocks.Queue(arena, self.pool.held, blocking=not non_blocking)
        self.pool.retire_after(queue, destroy)
        with blocks.lock:
            self.pool.queues = [each for each in self.pool.queues if each()] + [weakref.ref(queue)]
        return queue

    def remember(self, key: Hashable, plan: _T) -> _T:
        """Enter a plan in `plans`, dropping the oldest ones if there are too many."""
        if self._lost:
            raise DeviceError(self._lost)
        if self._is_inherited:
            refuse_after_fork()
        caches.remember(self.plans, key, plan, MAX_PLANS)
        return plan

    def _load(self, launch: Launch) -> Launcher:
        launch.check()
        try:
            return self.kernels.module(launch.kernel, launch.companions).launcher(launch)
        except MemoryError as error:  # code takes memory too, and the pool may hold the last of it
            interrupts.pass_on(error)
            self.pool.release()
            return self.kernels.module(launch.kernel, launch.companions).launcher(launch)

    def prepare(self, launch: Launch) -> Callable[..., None]:
        """What starts `launch`, given the arguments that are not among its constants."""
        kernel, launcher = launch.kernel, self._load(launch)
        send, is_brief = self._bundler.sender(launch, launcher), launch.is_brief
        observers, current = blocks.observers, self.pool.current

        def start(
            *arguments: float, then: interrupts.Steps = (), nbytes: int = launch.nbytes
        ) -> None:
            if observers:
                work = functools.partial(launcher, current.queue.handle, *arguments, then=then)
                self.submit(kernel.name, nbytes, work, operations=kernel.operations)
                interrupts.atomically(then)  # still to do if the work was only kept
            elif then or is_brief:
                send(current.queue, arguments, then)
            else:
                launcher(current.queue.handle, *arguments)

        start.__dict__["send"] = send  # for callers that know no profile or graph is on
        return start

    def load_together(self, kernels: Iterable[Kernel]) -> None:
        """Load kernels that are due together, with one compile at most."""
        if not self.plans_only:
            with interrupts.suppress(MemoryError):  # `prepare` makes room, and tries again
                self.kernels.load_together(kernels)

    def prepare_all(self, *launches: Launch) -> list[Callable[..., None]]:
        """`prepare` for launches that are due together, with one compile at most."""
        kernels = tuple(launch.kernel for launch in launches)
        return [self.prepare(launch._replace(companions=kernels)) for launch in launches]

    def submit(
        self,
        name: str,
        nbytes: int,
        work: Callable[[], object],
        *,
        transfer: bool = False,
        uses_handle: bool = False,
        operations: tuple[str, ...] = (),
    ) -> None:
        """Do `work`, which queues something on the current stream, for profiles and graphs to see.

        In a capture on the cpu device, `work` is only kept: the graph calls it at each launch.
        `uses_handle` marks a BLAS or solver call. Their handles have one workspace, so streams take
        turns with them.
        """
        queue = self.pool.current.queue
        open_captures.refuse_outside_work(name, self.pool)
        if uses_handle:
            self._take_handles(queue)
        if queue.capture is not None:
            if transfer:
                refuse_in_capture(f"a copy from {name}")
            if self.kind != "cpu" and queue.capture.tape is None:
                work()
            queue.capture.work.append(work)
            queue.capture.nbytes += nbytes
        elif profiling.active:
            record = profiling.Record(name, 0.0, nbytes, self.name, operations)
            profiling.timed(work, record, self.backend.queues, queue, transfer=transfer)
        else:
            work()

    def _take_handles(self, queue: blocks.Queue) -> None:
        if queue.capture is not None:
            queue.capture.uses_handle = True
            return
        last = self._handle_user
        if last is not queue.own_arena and not (last.closed or last.capturing):
            self.pool.order_streams(last.stream, queue.handle)
        self._handle_user = queue.own_arena

    def use(self) -> Device:
        """Make it this thread's default, until the end of any `with` block of a device."""
        _entered.set((*_entered.get()[:-1], self))
        return self

    def __enter__(self) -> Device:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self.name,)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def _repr_html_(self) -> str:
        """It leaves out `features`, since asking for those loads the vendor's libraries."""
        memory = self.pool.stats()
        facts: dict[str, object] = {"kernels built for": self.arch}
        if not self.target.serial:
            facts |= {"wave size": self.wave_size, "matrix instructions": self.target.matrix}
        facts |= {
            "cores" if self.kind == "cpu" else "compute units": self.backend.compute_units,
            "memory in arrays": format_bytes(memory.in_use),
            "kept for reuse": format_bytes(memory.cached),
            "peak": format_bytes(memory.peak),
        }
        if memory.limit is not None:
            facts["limit"] = format_bytes(memory.limit)
        return display.facts(f"Device {self.name}", [self.model], facts)


_D = TypeVar("_D", bound=Device)
DeviceLike: TypeAlias = Device | str | None


def all_devices() -> list[Device]:
    """Every device, named or not."""
    return [device for reference in _made.copy() if (device := reference()) is not None]


def named_devices() -> list[Device]:
    return list(_opened.values())


def refuse_in_capture(what: str) -> NoReturn:
    raise open_captures.CaptureError(
        f"{what} needs the host to wait for the device, which cannot be part of a graph. Do it "
        "before or after the capture, and avoid operations whose shape depends on the data."
    )


def _open(name: str) -> Device:
    kind, index, arch = parsed = kinds.parse_name(name)
    name = str(parsed)
    with _opening:
        if name not in _opened:
            try:
                if kind != "cpu":
                    backend = discovery.open_gpu(kind, index)
                else:
                    backend = discovery.open_cpu(arch or os.getenv("ROCARRAY_CPU_TARGET") or None)
            except (DeviceUnavailableError, DeviceError) as error:
                raise DeviceUnavailableError(f"device {name} cannot be used: {error}") from None
            _opened[name] = Device.over(name, backend)
        return _opened[name]


def default_device() -> Device:
    """Where new arrays go: the innermost `with Device(...)`, else the process's default."""
    if entered := _entered.get():
        return entered[-1]
    return _default or _process_default()


def _process_default() -> Device:
    global _default
    with _opening:
        _default = _default or choose_default(Device)
    return _default


def traded_number(kind: str, number: int) -> int:
    """From the driver's number of a GPU to `Device.id`, or back: the default one trades with 0."""
    if kind == "cpu":
        return number
    default = kinds.parse_name(_process_default().name)
    return (
        {0: default.number, default.number: 0}.get(number, number)
        if default.kind == kind
        else number
    )


def _after_loss(context: object, message: str) -> None:
    """With no plans or blocks left, even work that would be deferred hears of it at once."""
    for device in all_devices():
        if getattr(device.backend, "context", None) is context:
            device._lost = message
            device.plans.clear()
            device.programs.clear()
            device.small_size = 0
            device.pool.forget_blocks()


def _after_fork() -> None:
    """A child keeps the cpu device. With no plans or blocks left, a GPU refuses its next call."""
    global _opening
    _opening = threading.RLock()
    blocks.lock = threading.RLock()
    forking.after_fork()
    forking.abandon_imports()
    for device in _opened.values():
        device.waiting = threading.RLock()
        device.pool.after_fork(keep_blocks=device.kind == "cpu")
        if device.kind != "cpu":
            device.plans.clear()
            device.programs.clear()
            device.backlog, device.small_size, device.recorded = None, 0, []
            device.kernels, device._is_inherited = KernelCache(device.backend), True


def _before_fork() -> None:
    blocks.lock.acquire()  # a child inherits no evaluation that another thread had half done
    forking.before_fork()


def _after_fork_in_parent() -> None:
    forking.after_fork()
    blocks.lock.release()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork
)
