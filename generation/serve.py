"""Serves strategy= as an OpenAI-compatible server on serve.port.

With selector= or rewriter=, models that you do not name are those that the export was measured with.
"""

import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import uvicorn

from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config, Serve
from generation.runtime import Runtime
from generation.serving.app import build_app
from generation.strategies.catalogue import Catalogue
from generation.strategies.deployment import as_measured, deployed_strategy

log = logging.getLogger("parasolve")

DEFAULTS = ["config="]
GRACE_SECONDS = 10


@contextmanager
def serving(config: Config) -> Iterator[tuple[str, Future[None]]]:
    """Gives the base URL, and a future that ends when the server does."""
    key = _client_key(config.serve)
    config = as_measured(config)
    with Runtime(config, serving=True) as runtime, _listen(config.serve) as listener:
        strategy = deployed_strategy(Catalogue(runtime, runtime.solver))
        runtime.stages.run(strategy.solver.check())
        options = uvicorn.Config(
            build_app(runtime, strategy, key),
            log_level="warning",
            lifespan="off",
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_keep_alive=75,  # longer than clients', so that none sends on a connection being closed
        )
        server = uvicorn.Server(options)
        running = runtime.stages.start(server.serve([listener]))
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
        log.info("Serving the strategy %s at %s", strategy.name, url)
        try:
            yield url, running
        finally:
            server.should_exit = True
            running.result()


def _client_key(settings: Serve) -> str:
    key, is_loopback = os.environ.get(settings.api_key_env, "").strip(), settings.host == "localhost"
    with suppress(ValueError):
        is_loopback = ipaddress.ip_address(settings.host).is_loopback
    if not key and not is_loopback:
        raise UserError(f"serve.host={settings.host} is open to others, so it needs a key. Set {settings.api_key_env}.")
    return key


def _listen(settings: Serve) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {settings.host}:{settings.port} ({error.strerror}). Set serve.port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
    return listener


def main(config: Config) -> None:
    if config.dry_run:
        raise UserError("A server has no dry run. Estimate its cost with generation.solve and data.test.")
    with serving(config) as (_, running), suppress(KeyboardInterrupt):
        running.result()


if __name__ == "__main__":
    run_command(main, "generation.serve")
