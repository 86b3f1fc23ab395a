"""The server that the API's child processes are forked from imports this module, and so does their set-up once."""

import gc
import signal

import cytodist_worker.changes.editing
import cytodist_worker.changes.purging
import cytodist_worker.intake
import cytodist_worker.jobs.submission  # noqa: F401
from cytodist.warmup import warm_up
from cytodist_service.environment import tune_memory

signal.signal(signal.SIGINT, signal.SIG_IGN)
tune_memory()
warm_up()
gc.freeze()
