"""Child processes that are restarted when they die, and that never outlive their parent."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from cytodist_worker.logs import event

# A subshell waits on a pipe from the parent. The pipe closes however the parent ends, and the subshell then kills the
# child's process group.
DIE_WITH_PARENT = 'exec 3<&0; (trap "" TERM; read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name, self.command, self.environment = name, command, os.environ | dict(environment)
        self.start()

    def start(self) -> None:
        command = ["/bin/sh", "-c", DIE_WITH_PARENT, self.name, *self.command]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, env=self.environment, start_new_session=True)

    def reap(self) -> None:
        """Kill whatever is left of the child's process group, and wait for the child to end."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Children:
    """Child processes that are restarted if they die while the context is open.

    When the context closes, they are asked to stop, and are killed if they have not done so within `grace_seconds`.
    """

    def __init__(self, grace_seconds: float) -> None:
        self.grace_seconds, self.all = grace_seconds, list[Child]()
        self._stop, self._watcher = threading.Event(), threading.Thread(target=self._watch, daemon=True)

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self.all.append(Child(name, command, environment or {}))

    def _watch(self) -> None:
        while not self._stop.wait(0.5):
            for child in self.all:
                if (status := child.process.poll()) is not None:
                    event("restarting a child process", logging.WARNING, child=child.name, status=status)
                    child.reap()
                    child.start()

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._watcher.join()
        deadline = time.monotonic() + self.grace_seconds
        for child in self.all:
            child.process.terminate()
        for child in self.all:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.reap()
