"""Two real processes on the CPU, started by Lightning and started from outside."""

import json
import socket

import pytest

from tests.simulated import error, role_of
from tests.worlds import make_problems

TWO_RANKS = ("trainer.devices=2", "trainer.accelerator=cpu", "trainer.strategy=ddp", "optim.batch_size=2")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def test_two_ranks_count_each_problem_once_and_agree(training):
    # Of seven problems, the sampler gives one to both ranks. Counted twice, no choice of it gives 3/7.
    solved = {problem.text for problem in make_problems(7, "val")[:3]}
    training.server.chance = lambda problem, codes: problem.text in solved
    done = training.shell("tests.report_ranks", *TWO_RANKS, "labels.holdout=0", env=LOOPBACK)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((training.out / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert first["val/accuracy"] == pytest.approx(3 / 7)
    asked = [json.dumps(body) for body in training.server.bodies]
    assert len(asked) == len(set(asked)), "the data was prepared once, and no call was repeated"
    assert (training.out / "export" / "model.safetensors").exists()


def test_a_solver_failure_ends_both_ranks(training):
    def fail_once_training(body, request):
        started = any(training.out.glob("logs/*/metrics.csv")) and role_of(body) == "solver"
        return error(401, "The key was revoked") if started else None

    training.server.intercept = fail_once_training
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    # As torchrun starts them, but with no launcher to kill the rank that is left.
    world = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "NODE_RANK": "0"}
    settings = (*TWO_RANKS, "trainer.log_every_n_steps=1")
    ranks = [training.start("selector.train", *settings, env=world | {"LOCAL_RANK": rank}) for rank in "01"]
    try:
        messages = [rank.communicate(timeout=300)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [2, 2], messages
    assert all("The key was revoked" in message and "Traceback" not in message for message in messages)
    assert "validation baselines" in messages[0]
