"""The two RQ queues, which hold one RQ job for each task that is ready to run.

Small jobs have a queue of their own, and each worker has a process on each queue. A small job therefore never waits
for a task of a large one, however long that task takes.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self, get_args

from redis import Redis, RedisError
from rq import Queue, worker_registration
from rq.job import Job
from rq.serializers import JSONSerializer

from cytodist_worker.records.jobs import Lane
from cytodist_worker.storage.files import new_id

LANES: tuple[Lane, ...] = get_args(Lane)
TASK_FUNCTION = "cytodist_worker.jobs.tasks.run_task"
MAX_TASK_SECONDS = 30 * 86_400
"""RQ takes a task that outlasts its time limit for abandoned, so the limit is one that no task reaches."""
CAUSE_OF_DEATH = "cause_of_death"
"""A field that a supervisor adds to RQ's record of a worker whose process has died."""


class Task(NamedTuple):
    job: str
    number: int

    @classmethod
    def of(cls, rq_id: str) -> Self:
        job, number, _ = rq_id.split("-")
        return cls(job, int(number))


class ReadyTask(NamedTuple):
    project: str
    task: Task
    lane: Lane


class QueueState(NamedTuple):
    """What RQ knows of the tasks."""

    in_hand: set[Task]
    """The tasks that are waiting, or that a living worker is running."""
    abandoned: list[tuple[Job, str | None]]
    """The RQ jobs whose workers have died, each with the cause if that is known."""


class Queues:
    def __init__(self, redis: Redis, instance: str) -> None:
        self.redis = redis
        self.of_lane = {
            lane: Queue(f"cytodist-{instance}-{lane}", connection=redis, serializer=JSONSerializer) for lane in LANES
        }
        self._recent_workers, self._counted = 1, -float("inf")

    def enqueue(self, ready: Iterable[ReadyTask]) -> None:
        with self.redis.pipeline() as pipeline:
            for project, (job, number), lane in ready:
                self.of_lane[lane].enqueue_call(
                    TASK_FUNCTION,
                    (project, job, number),
                    job_id=f"{job}-{number}-{new_id()[:8]}",
                    timeout=MAX_TASK_SECONDS,
                    result_ttl=0,
                    failure_ttl=3600,
                    pipeline=pipeline,
                )
            pipeline.execute()

    def _deaths(self, worker_keys: Iterable[str]) -> dict[str, str | None]:
        """Return the cause for each of the workers that is dead. RQ's record of a silent worker expires."""
        keys = list(worker_keys)
        with self.redis.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.hmget(key, ["last_heartbeat", "death", CAUSE_OF_DEATH])
            found = zip(keys, pipeline.execute(), strict=True)
        return {key: cause and cause.decode() for key, (heartbeat, death, cause) in found if death or not heartbeat}

    def count_workers(self) -> int:
        keys = worker_registration.get_keys(queue=self.of_lane["large"])
        return len(keys) - len(self._deaths(keys))

    def recent_workers(self) -> int:
        """Return the number of workers as of a second ago at most, but at least 1. This never raises."""
        if time.monotonic() - self._counted > 1:
            with suppress(RedisError):
                self._recent_workers = max(1, self.count_workers())
            self._counted = time.monotonic()
        return self._recent_workers

    def state(self) -> QueueState:
        queues = self.of_lane.values()
        in_hand = {Task.of(id) for queue in queues for id in queue.get_job_ids()}
        ids = [id for queue in queues for id in queue.started_job_registry.get_job_ids(cleanup=False)]
        started = filter(None, Job.fetch_many(ids, self.redis, JSONSerializer))
        worker_keys = {job: f"rq:worker:{job.worker_name}" for job in started if job.worker_name}
        deaths = self._deaths(set(worker_keys.values()))
        in_hand |= {Task.of(job.id) for job, key in worker_keys.items() if key not in deaths}
        return QueueState(in_hand, [(job, deaths[key]) for job, key in worker_keys.items() if key in deaths])
