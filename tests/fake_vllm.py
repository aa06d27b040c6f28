"""Takes vLLM's command line, and like vLLM has a worker process. This one ignores a polite request to end."""

import json
import os
import subprocess
import sys
from pathlib import Path

from aiohttp import web

if sys.argv[2] == "too-big":
    sys.exit("torch.OutOfMemoryError: CUDA out of memory")
worker = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"])
facts = {"argv": sys.argv[1:], "environment": list(os.environ), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
Path(os.environ["FAKE_VLLM_FACTS"]).write_text(json.dumps(facts | {"pids": [os.getpid(), worker.pid]}))


async def answer(request):
    if request.headers.get("Authorization") != f"Bearer {os.environ['VLLM_API_KEY']}":
        return web.Response(status=401)
    return web.json_response({"choices": [{"message": {"content": "\\boxed{1}"}, "finish_reason": "stop"}]})


app = web.Application()
app.router.add_route("*", "/{path:.*}", answer)
flags = dict(zip(sys.argv, sys.argv[1:], strict=False))
web.run_app(app, host=flags["--host"], port=int(flags["--port"]), shutdown_timeout=0.1)
