"""`cytodist serve`: the API in this process, with its Redis and workers as children."""

import gc
import logging
import signal
import socket
import sys
import time

import uvicorn

from cytodist.errors import CytodistError
from cytodist.pipeline.threads import cores
from cytodist.warmup import is_compiled, warm_up, warm_up_readers
from cytodist_service.access import is_loopback
from cytodist_service.app import create_app
from cytodist_service.children import Children
from cytodist_service.embedded_redis import with_redis
from cytodist_service.processes import start_fork_server
from cytodist_service.upgrading import ensure_upgraded
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.hosts import Host
from cytodist_worker.records import keys
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.retrying import Attempts, once_available
from cytodist_worker.settings import Settings
from cytodist_worker.storage import installation
from cytodist_worker.storage.scrubbing import journal_warnings
from cytodist_worker.storage.store import Store
from cytodist_worker.webhooks import trusted_authorities

GRACE_SECONDS = 4


def _say(text: str) -> None:
    print(text, flush=True)


def _listen(settings: Settings) -> socket.socket:
    """Bind the port, so that a port in use is reported before anything else starts. uvicorn accepts on it later."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise CytodistError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}.") from None
    return listener


def _ensure_key(store: Store) -> None:
    """Make and print a first API key if the server listens beyond loopback and has none."""
    with store.database.writing("default") as connection:
        if is_loopback(store.settings.host) or keys.any_exist(connection):
            return
        token = (
            keys.create(Transaction(connection, "default"), label="first key")
            if store.settings.print_first_key
            else None
        )
    how = f"This one is shown only once:\n{token}" if token else "Make one with `cytodist keys create`."
    _say(f"This server listens beyond loopback, so it needs a key. {how}")


def _opened(settings: Settings) -> Backend:
    """Set the store up if it is new, and upgrade it if it is of an earlier release."""
    store = Store(settings)
    backend = Backend(store, once_available(lambda: installation.set_up(store)).instance)
    Host(backend).keep_directory()
    Attempts(backend.announce)()
    if not is_compiled():  # Before the other processes start, or each would compile them too.
        _say("Compiling the solvers. This takes about a minute, and happens once.")
        warm_up()
    start_fork_server()
    ensure_upgraded(backend)
    while once_available(lambda: installation.set_up(store)).state != "ready":
        logs.event("another host is upgrading the stored data")
        time.sleep(2)
    for warning in journal_warnings(store.database):
        logs.event(warning, logging.WARNING)
    _ensure_key(store)
    return backend


def serve(settings: Settings) -> None:
    """Run until interrupted."""
    logs.configure(settings.log_level)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    if settings.webhook_hosts:
        trusted_authorities()  # A file of certificates that cannot be read is refused now.
    with _listen(settings) as listener, with_redis(settings) as settings, Children(GRACE_SECONDS) as workers:
        backend = _opened(settings)
        for _ in range(cores() if settings.workers is None else settings.workers):
            workers.start("worker", [sys.executable, "-m", "cytodist_service", "worker"], settings.as_environment())
        warm_up_readers()
        app = create_app(backend, lambda: server.should_exit)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=20, timeout_keep_alive=75, ws="none"
        )
        server: uvicorn.Server = uvicorn.Server(config)
        gc.freeze()
        listener.listen(config.backlog)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        _say(f"cytodist is at http://{host}:{listener.getsockname()[1]}")
        server.run([listener])
