"""`cytodist serve`: the API in this process, with its Redis and workers as children."""

import gc
import signal
import socket
import sys

import uvicorn

from cytodist.errors import CytodistError
from cytodist.pipeline.threads import cores
from cytodist.warmup import is_compiled, warm_up
from cytodist_service.access import is_loopback
from cytodist_service.app import create_app
from cytodist_service.children import Children
from cytodist_service.embedded_redis import with_redis
from cytodist_service.upgrading import ensure_upgraded
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.settings import Settings
from cytodist_worker.store.keys import Keys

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


def _ensure_key(backend: Backend) -> None:
    """Make and print a first API key if the server listens beyond loopback and has none."""
    keys = Keys(backend.directory)
    with backend.directory.lock():
        if not is_loopback(backend.settings.host) and not keys.exist():
            _say(
                f"This server listens beyond loopback, so it needs a key. This one is shown only once:\n{keys.create()}"
            )


def serve(settings: Settings) -> None:
    """Run until interrupted."""
    logs.configure(settings.log_level)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with _listen(settings) as listener, with_redis(settings) as settings, Children(GRACE_SECONDS) as workers:
        backend = Backend(settings)
        _ensure_key(backend)
        if not is_compiled():  # Compile before the workers start, or each worker would compile the solvers too.
            _say("Compiling the solvers. This takes about a minute, and happens once.")
            warm_up()
        ensure_upgraded(backend)
        for _ in range(cores() if settings.workers is None else settings.workers):
            workers.start("worker", [sys.executable, "-m", "cytodist_service", "worker"], settings.as_environment())
        warm_up()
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
