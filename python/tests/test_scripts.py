"""The scripts beside the package: the planner's fit and the GPT-2 example."""

import importlib.util
import sys
from pathlib import Path

import numpy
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


def predicted_costs(stored, features, hidden):
    """Reads the weights as the planner does: a layer's biases, then each input's weights."""
    values = features
    for outputs in (hidden, hidden, 1):
        layer, stored = numpy.split(stored, [outputs * (1 + values.shape[1])])
        costs = values @ layer[outputs:].reshape(-1, outputs) + layer[:outputs]
        values = costs.clip(min=0)
    assert stored.size == 0
    return costs[:, 0]


def test_fitted_weights_pick_fast_designs_of_the_search(tmp_path, monkeypatch):
    fit, search = script("planner/fit.py"), ROOT / "results" / "search.csv"
    shipped_bytes = fit.WEIGHTS.stat().st_size
    fit.WEIGHTS = tmp_path / "weights.f32"
    monkeypatch.setattr(sys, "argv", ["fit.py", str(search)])
    fit.main()

    assert fit.WEIGHTS.stat().st_size == shipped_bytes
    stored = numpy.fromfile(fit.WEIGHTS, "<f4")
    problems = [problem.numpy() for problem in fit.read(search)]
    assert problems
    for designs in problems:
        times_us = designs[:, 0]
        chosen = predicted_costs(stored, designs[:, 2:], fit.HIDDEN).argmin()
        assert times_us[chosen] <= 1.05 * times_us.min()


def test_a_design_that_is_slow_when_cold_loses_a_narrow_warm_lead():
    fit = script("planner/fit.py")
    # Warm time, cold time, and a feature that names the design. The last has no cold time.
    designs = torch.tensor([[2.0, 3.0, 0], [2.05, 2.1, 1], [3.0, 3.1, 2], [4.0, 0, 3]])
    assert fit.blended(designs)[:, 1].tolist() == [1, 0, 2, 3]


def test_refining_starts_from_the_shipped_weights(tmp_path, monkeypatch):
    fit, search = script("planner/fit.py"), ROOT / "results" / "search.csv"
    shipped = fit.WEIGHTS.read_bytes()
    fit.WEIGHTS, fit.REFINING = tmp_path / "weights.f32", (2, 0.0)
    fit.WEIGHTS.write_bytes(shipped)
    monkeypatch.setattr(sys, "argv", ["fit.py", "--refine", str(search)])
    fit.main()
    assert numpy.array_equal(numpy.fromfile(fit.WEIGHTS, "<f4"), numpy.frombuffer(shipped, "<f4"))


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
