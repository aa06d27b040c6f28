"""Weights & Biases, without ever asking for a login."""

import json
import logging
import netrc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from configs.schema import Config

log = logging.getLogger("parasolve")


def wandb_mode(asked: str) -> str:
    mode = os.environ.get("WANDB_MODE", "auto") if asked == "auto" else asked
    if mode in ("offline", "disabled"):
        return mode
    if _logged_in():
        return "online"
    if mode == "online":
        log.warning("W&B has no login, so it runs offline. Run `wandb login`, and `wandb sync` for this run.")
    return "offline"


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


@contextmanager
def tracked(config: Config, job: str) -> Iterator[Any]:
    """Gives the W&B run, or None where W&B is disabled."""
    mode = wandb_mode(config.wandb.mode)
    if mode == "disabled" or config.dry_run:
        yield None
        return
    import wandb

    folder = config.out_path
    folder.mkdir(parents=True, exist_ok=True)
    options: dict[str, Any] = {
        "project": config.wandb.project,
        "entity": config.wandb.entity,
        "name": folder.resolve().name,
        "job_type": job,
        "dir": str(folder),
        "config": asdict(config),
        "settings": wandb.Settings(console="off", silent=mode == "offline"),
    }
    try:
        run = wandb.init(mode=mode, **options)  # type: ignore[arg-type]
    except wandb.Error as error:
        log.warning("W&B could not start online (%s), so it runs offline.", type(error).__name__)
        wandb.teardown()
        run = wandb.init(mode="offline", **options)
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)


def log_table(run: Any, name: str, rows: Sequence[dict[str, Any]]) -> None:
    if run is not None and rows:
        import wandb

        # W&B wants one type in a column, which lists and mappings of changing shape would break.
        data = [[json.dumps(v) if isinstance(v, dict | list) else v for v in row.values()] for row in rows]
        run.log({name: wandb.Table(columns=list(rows[0]), data=data)})
