"""The GPT-2 example."""

import importlib.util
import sys
from pathlib import Path

import pytest
import torch
from formulas import logits

import widerow

ROOT = Path(__file__).parents[2]


def script(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, ROOT / "python" / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_sampling_example_tells_right_from_wrong(tmp_path, monkeypatch, capsys):
    safetensors = pytest.importorskip("safetensors.torch")
    example, saved = script("examples/gpt2_sampling.py"), tmp_path / "logits.safetensors"
    safetensors.save_file({"logits": logits((3, 50257), "cpu")}, saved)
    monkeypatch.setattr(sys, "argv", ["gpt2_sampling.py", "--load", str(saved)])
    assert example.main() == 0
    assert capsys.readouterr().out.count(": ok") == 6

    monkeypatch.setattr(widerow, "softmax", lambda x, temperature: torch.softmax(x, -1))
    assert example.main() == 1
    assert "WRONG" in capsys.readouterr().out
