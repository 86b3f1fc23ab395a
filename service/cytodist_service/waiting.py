"""Wait for jobs. One loop looks at all the jobs that requests are waiting for, with one query each time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.concurrency import run_in_threadpool

from cytodist.errors import UnavailableError
from cytodist_worker.records import jobs
from cytodist_worker.records.jobs import JobState
from cytodist_worker.storage.database import Database


@dataclass(eq=False)
class _Waiter:
    job: str
    has_news: Callable[[JobState], bool]
    since: float = field(default_factory=time.monotonic)
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class JobWatcher:
    """It reads the database, so it works through an outage of Redis. Once `is_stopping`, every wait ends early."""

    def __init__(self, database: Database, is_stopping: Callable[[], bool]) -> None:
        self._database, self.is_stopping = database, is_stopping
        self._waiters, self._has_new_waiter = set[_Waiter](), asyncio.Event()
        self._loop: asyncio.Task[None] | None = None

    def _states(self, ids: list[str]) -> dict[str, JobState]:
        with self._database.reading() as connection:
            return jobs.states(connection, ids)

    async def _watch(self) -> None:
        while waiters := list(self._waiters):
            self._has_new_waiter.clear()
            states = None
            with suppress(UnavailableError, OSError):
                states = await run_in_threadpool(self._states, list({waiter.job for waiter in waiters}))
            for waiter in waiters:
                has_news = states is not None and (waiter.job not in states or waiter.has_news(states[waiter.job]))
                if has_news or self.is_stopping():
                    waiter.woken.set()
            await asyncio.sleep(0.004)
            youngest = time.monotonic() - max(waiter.since for waiter in waiters)
            with suppress(TimeoutError):  # The longer the jobs have taken, the less a further delay matters.
                await asyncio.wait_for(self._has_new_waiter.wait(), min(youngest / 100, 0.25))

    async def wait(self, job: str, seconds: float, has_news: Callable[[JobState], bool]) -> None:
        """Return once the job's state is news, the job is gone, or time is up."""
        self._waiters.add(waiter := _Waiter(job, has_news))
        self._has_new_waiter.set()
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(waiter.woken.wait(), seconds)
        finally:
            self._waiters.discard(waiter)

    async def wait_for_end(self, job: str, seconds: float) -> None:
        await self.wait(job, seconds, lambda state: state.status not in jobs.UNFINISHED)
