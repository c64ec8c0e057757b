"""Simulated time, for threads and for tasks. It passes only while everybody waits, so each run is exact."""

import asyncio
import itertools
import selectors
import threading

from weir._client import clock

EPOCH = 1_800_000_000 * clock.SECOND  # the date at which every simulation starts
MS = clock.MILLISECOND


class Interrupted(BaseException):
    """What Ctrl-C is to a thread. A real KeyboardInterrupt would stop pytest."""


class Simulation:
    def __init__(self, monkeypatch):
        self.now = 0
        self.date_at_start = EPOCH
        monkeypatch.setattr(clock, "monotonic_ns", lambda: self.now)
        monkeypatch.setattr(clock, "time_ns", lambda: self.date_at_start + self.now)

    @property
    def ms(self):
        return round(self.now / MS)


class Threads(Simulation):
    """Runs real threads, one at a time. Each goes on until it waits, and then the one that is due first resumes."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self._parked = []
        self._order = itertools.count()
        self._all_parked = threading.Semaphore(0)
        self._interrupt_at = {}
        monkeypatch.setattr(clock, "Event", lambda: _Event(self))

    def sleep(self, seconds):
        _Event(self).wait(seconds)

    def interrupt_at(self, ms):
        """Makes the calling thread's wait at that time raise Interrupted."""
        self._interrupt_at[threading.current_thread()] = ms * MS

    def park(self, event, seconds):
        interrupt_at = self._interrupt_at.get(threading.current_thread(), float("inf"))
        event.due = (min(self.now + round(seconds * clock.SECOND), interrupt_at), next(self._order))
        self._parked.append(event)
        self._all_parked.release()
        event.resumed.acquire()
        if self.now >= interrupt_at:
            raise Interrupted

    def make_due(self, event):
        event.due = (self.now, next(self._order))

    def run(self, functions):
        """Runs each function in a thread, and returns their results."""
        results, errors = {}, []

        def main(n, function):
            try:
                results[n] = function()
            except BaseException as error:  # noqa: BLE001 - raised again below
                errors.append(error)
            self._all_parked.release()

        for n, function in enumerate(functions):
            threading.Thread(target=main, args=(n, function), daemon=True).start()
            self._all_parked.acquire()
        while self._parked:
            event = min(self._parked, key=lambda event: event.due)
            self._parked.remove(event)
            self.now = event.due[0]
            event.resumed.release()
            self._all_parked.acquire()
        if errors:
            raise errors[0]
        return [results[n] for n in sorted(results)]


class _Event:
    def __init__(self, threads):
        self._threads = threads
        self._is_set = False
        self.resumed = threading.Semaphore(0)

    def set(self):
        self._is_set = True
        self._threads.make_due(self)

    def wait(self, timeout):
        if not self._is_set:
            self._threads.park(self, timeout)


class Tasks(Simulation):
    """Runs asyncio's own loop, with a selector that moves the clock where it would sleep."""

    def run(self, coroutines):
        """Runs each coroutine in a task, and returns their results."""
        simulation = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "every task waits, and nothing will wake one"
                if timeout > 0:  # rounding can leave a timer less than a nanosecond away
                    simulation.now += max(round(timeout * clock.SECOND), 1)
                return super().select(0)

        class Loop(asyncio.SelectorEventLoop):
            def time(self):
                return simulation.now / clock.SECOND

        async def main():
            return await asyncio.gather(*coroutines)

        loop = Loop(Selector())
        try:
            return loop.run_until_complete(main())
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()
