"""W&B offline, and uploads to a stand-in Hub on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evaluation.tracking import wandb_mode
from generation.strategies.selecting import Selector

TOKEN, KEY = "hf_standInToken12345", "sk-standInKey12345"


class Hub(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        address, status, answer = f"http://127.0.0.1:{self.server.server_port}", 200, {}
        if self.server.refusing or self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, answer = 403, {"error": "No write access"}
        elif self.path == "/api/repos/create":
            self.server.created = json.loads(body)
            answer = {"url": f"{address}/me/picker"}
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            answer = {"files": [{"path": one["path"], "uploadMode": "regular", "shouldIgnore": False} for one in files]}
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    (self.server.folder / line["value"]["path"]).write_bytes(base64.b64decode(line["value"]["content"]))
            answer = {"commitUrl": f"{address}/me/picker/commit/{'a' * 40}", "commitOid": "a" * 40}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.refusing = tmp_path / "hub", False
    server.folder.mkdir()
    server.env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_offline_wandb_a_failed_upload_and_the_retry(training, hub):
    hub.refusing = True
    home = {name: str(training.folder / "home") for name in ("NETRC", "WANDB_DATA_DIR", "WANDB_CACHE_DIR")}
    env = hub.env | home | {"OPENAI_API_KEY": KEY}
    done = training.shell("selector.train", "hub.repo_id=me/picker", "wandb.mode=online", env=env)
    assert done.returncode == 2, done.stderr
    assert "The export is safe" in done.stderr
    assert "Traceback" not in done.stderr
    assert all(name in done.stdout for name in ("original", "top_n", "selector"))

    [run] = training.out.glob("wandb/offline-run-*/*.wandb")
    logged = run.read_bytes()
    assert all(fact in logged for fact in (b"val/accuracy", b"val/picks", b"model.safetensors", b"batch_size"))
    written = b"".join(path.read_bytes() for path in training.out.rglob("*") if path.is_file()) + done.stderr.encode()
    assert KEY.encode() not in written
    assert TOKEN.encode() not in written

    hub.refusing = False
    done = training.shell("selector.export", "hub.repo_id=me/picker", env=hub.env)
    assert done.returncode == 0, done.stderr
    assert hub.created.get("private") is True or hub.created.get("visibility") == "private"
    assert "| selector |" in (hub.folder / "README.md").read_text()
    texts = ["Ada counts 3 moons. How many?", "Bo counts hens."]
    assert Selector(str(hub.folder)).scores(texts) == Selector(str(training.out / "export")).scores(texts)


def test_wandb_is_online_only_with_a_login(monkeypatch, tmp_path):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert [wandb_mode(asked) for asked in ("auto", "online", "disabled")] == ["offline", "offline", "disabled"]
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password made-up\n")
    assert [wandb_mode(asked) for asked in ("auto", "offline")] == ["online", "offline"]
