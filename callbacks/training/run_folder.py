"""What happens when out_dir already holds a run: an unfinished one resumes, a finished one is refused."""

import json
import shutil
from dataclasses import asdict
from typing import Any

from configs.errors import UserError
from configs.schema import Config
from generation.outputs import check_format, write_json

FORMAT = 1
# A checkpoint can go on only with the settings that shaped it.
SHAPING = ("seed", "n", "grading", "data", "labels", "pairs", "retrieval", "adapter", "model", "optim")


class RunFolder:
    def __init__(self, config: Config, kind: str) -> None:
        self._config, self._kind = config, kind
        self._path = config.out_path / "run.json"
        self.checkpoints, self.export = config.out_path / "checkpoints", config.out_path / "export"
        self.best, self.last = self.checkpoints / "best.ckpt", self.checkpoints / "last.ckpt"
        self.state = "new" if config.overwrite or config.dry_run else self._earlier_state()

    def begin(self) -> None:
        if self.state == "new":
            shutil.rmtree(self.checkpoints, ignore_errors=True)
            self.mark("training")

    def mark(self, state: str) -> None:
        content = {"format": FORMAT, "kind": self._kind, "state": state, "settings": asdict(self._config)}
        write_json(self._path, content, keep_previous=False)

    def _earlier_state(self) -> str:
        earlier = json.loads(self._path.read_text(encoding="utf-8")) if self._path.exists() else {}
        check_format(self._path, earlier.get("format"), FORMAT)
        advice = "Choose another out_dir, or add overwrite=true to replace it."
        if earlier.get("state") == "finished" or (self.export.exists() and not earlier):
            raise UserError(f"{self._config.out_dir} holds a finished run. {advice}")
        if not earlier or not self.last.exists():
            return "new"
        before, now = (
            _shaping(earlier["kind"], earlier["settings"]),
            _shaping(self._kind, asdict(self._config)),
        )
        if changed := [key for key in now if key in before and before[key] != now[key]]:
            raise UserError(f"{self._config.out_dir} holds an unfinished run with another {changed[0]}. {advice}")
        return earlier["state"]


def _shaping(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    found = {"command": kind, "solver.model": settings["solver"]["model"]}
    found["validation.monitor"] = settings["validation"]["monitor"]
    for key in SHAPING:
        value = settings.get(key)
        found |= {f"{key}.{name}": inner for name, inner in value.items()} if isinstance(value, dict) else {key: value}
    return found
