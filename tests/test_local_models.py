"""The transformers backend, on a real small model."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from configs.loading import load_config
from generation.labelling.labeller import gather_evidence
from generation.llm.chat import CallFailed, user_turn
from generation.problems.parts import load_parts
from generation.runtime import Runtime
from tests.conftest import ROOT
from tests.worlds import read_jsonl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France? Answer in one word.", "Count from 1 to 50.", "Say hello."]


@pytest.fixture
def runtime_with(tmp_path, monkeypatch):
    monkeypatch.setattr("generation.llm.decoding.has_bfloat16", lambda device: False)
    return lambda *settings: Runtime(load_config(f"cache_dir={tmp_path}", f"out_dir={tmp_path}", *settings))


def test_batched_replies_equal_plain_generation_one_at_a_time(runtime_with):
    with runtime_with(f"solver.model={MODEL}", "solver.temperature=0", "solver.max_tokens=26") as runtime:
        replies = runtime.stages.map("ask", lambda text: runtime.solver.reply([user_turn(text)]), QUESTIONS)
    tokenizer, model = (
        AutoTokenizer.from_pretrained(MODEL),
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"),
    )
    for question, reply in zip(QUESTIONS, replies, strict=True):
        inputs = tokenizer.apply_chat_template([user_turn(question)], add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=26, do_sample=False)[0, reply.prompt_tokens :]
        assert reply.text == tokenizer.decode(written, skip_special_tokens=True)
    assert [reply.cut_off for reply in replies] == [False, True, False]


def test_samples_differ_and_leave_the_trainers_random_state_alone(runtime_with):
    with runtime_with(f"solver.model={MODEL}", "solver.temperature=1.5", "solver.max_tokens=6") as runtime:
        with pytest.raises(CallFailed, match="too long"):
            runtime.stages.run(runtime.solver.reply([user_turn("word " * 9000)]))
        state = torch.get_rng_state()
        replies = runtime.stages.map(
            "ask", lambda sample: runtime.solver.reply([user_turn("Tell a story.")], sample), range(3)
        )
    assert len({reply.text for reply in replies}) > 1
    assert torch.equal(state, torch.get_rng_state())


def test_the_bundled_attempts_label_the_sample_with_no_model(runtime_with, monkeypatch):
    monkeypatch.setattr("generation.llm.local.LocalBackend.check", None)
    with runtime_with() as runtime:
        evidence = gather_evidence(runtime, load_parts(runtime.config.data).train)
    bundled = read_jsonl(ROOT / "generation" / "sample" / "attempts.jsonl")
    assert [list(one.trials.values()) for one in evidence] == [[2] * 13] * 48
    assert sum(sum(one.correct.values()) for one in evidence) == sum(row["correct"] for row in bundled)


@pytest.mark.parametrize("change", [f"solver.model={MODEL}", "solver.temperature=0.2"])
def test_the_bundled_attempts_serve_no_other_solver(runtime_with, change):
    with runtime_with("config=sample", "dry_run=true", change) as runtime:
        gather_evidence(runtime, load_parts(runtime.config.data).train)
    assert runtime.models.meter.tallies["label", 1, "solver"].calls == 48 * 13 * 2
