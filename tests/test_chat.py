"""examples/chat.py on real weights, which it downloads, against the tokens of transformers."""

import importlib
import json
import subprocess
import sys

import pytest

import rocarray as xp
from tests.support import ROOT

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "examples" / "chat.py"
FIXTURE = json.loads((ROOT / "tests" / "fixtures" / "chat_tokens.json").read_text())


def run(*arguments, typed=""):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return importlib.import_module("chat")


def test_32_greedy_tokens_match_transformers(chat):
    folder = chat.find_model(FIXTURE["model"])
    prompt = chat.Text(folder).encode([{"role": "user", "content": FIXTURE["prompt"]}])
    assert prompt == FIXTURE["prompt_tokens"]
    with xp.Device("cpu"):
        model = chat.load_model(folder, xp.float32, 128)
        assert list(model.generate(prompt, 32)) == FIXTURE["tokens"]
        assert len(FIXTURE["tokens"]) == 32


def test_a_conversation_streams_until_it_outgrows_the_context():
    options = ("--dtype", "float32", "--context", str(len(FIXTURE["prompt_tokens"]) + 3))
    result = run(*options, typed=f"{FIXTURE['prompt']}\nAnd the sea?\n")
    assert result.stdout == "> The sky is blue\n> "
    assert "tokens a second; cut short" in result.stderr
    assert "raise --context" in result.stderr


def test_a_folder_without_a_model_is_named(tmp_path):
    result = run("Hello", "--model", tmp_path)
    assert result.returncode == 1
    assert f"{tmp_path} cannot be used" in result.stderr
