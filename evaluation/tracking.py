"""Logs a run to Weights & Biases (W&B), without ever asking for a login or sending a key."""

import json
import netrc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from configs import Config, log
from configs.secrets import public_settings


def wandb_mode(asked: str) -> str:
    """How W&B will run. With `auto`, W&B's own settings decide: its variables, and what `wandb offline` has saved."""
    if asked in ("offline", "disabled"):
        return asked
    if asked == "auto" and os.environ.get("WANDB_MODE") == "disabled":
        return "disabled"  # without importing wandb, which is slow
    import wandb

    own = wandb.setup().settings
    if asked == "auto" and own.mode in ("offline", "dryrun", "disabled"):
        return "disabled" if own.mode == "disabled" else "offline"
    if own.api_key or own.identity_token_file or _has_saved_login(own.base_url, wandb.Settings().base_url):
        return "online"
    if "online" in (asked, os.environ.get("WANDB_MODE")):
        log.warning("W&B has no login, so it runs offline. Run `wandb login`, and `wandb sync` for this run.")
    return "offline"


def _has_saved_login(server: str, public_server: str) -> bool:
    hosts = {urlsplit(server).netloc, *(["api.wandb.ai"] if server == public_server else [])}  # it has two names
    with suppress(OSError, netrc.NetrcParseError):
        return bool(hosts & netrc.netrc(os.environ.get("NETRC")).hosts.keys())
    return False


@contextmanager
def tracked(config: Config, job: str) -> Iterator[Any]:
    """Gives the W&B run, or None where W&B is disabled."""
    mode = "disabled" if config.dry_run else wandb_mode(config.wandb.mode)
    if mode == "disabled":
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
        "config": public_settings(asdict(config)),
        # W&B's metadata holds the command line as it was typed, with any key in it.
        "settings": wandb.Settings(console="off", silent=mode == "offline", x_disable_meta=True),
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
