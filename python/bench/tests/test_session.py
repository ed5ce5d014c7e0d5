"""A run from the pilot's ranking to the saved record, with the GPU's part done on the CPU."""

import time
from dataclasses import replace

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch

import goals
import pilot
import record
import session
from cases import CACHES, Case
from contenders.form import Form
from pilot import Trial
from suites import Suite

CASE = Case("softmax", "f32", 2, 64, contenders=("widerow", "torch", "triton"))
RIGHT = Form("right", lambda _: lambda x, out: out.copy_(torch.softmax(x, -1)))
IDLE = Form("idle", lambda _: lambda x, out: out)


def ranked(contender, form, time_us):
    return Trial(contender, form, dict.fromkeys(CACHES, time_us))


def run_suite(folder, suite, caches=CACHES):
    settings = session.Settings(caches, "abc1234", folder, folder, time.monotonic(), 600)
    return session.run({"operations": suite}, settings), record.load(folder)


@pytest.fixture
def run(tmp_path, monkeypatch, cuda):
    def run(trials, **settings):
        monkeypatch.setattr(session, "run_pilot", lambda *_: {(CASE, CASE.contenders): trials})
        status, results = run_suite(tmp_path, Suite((CASE,), **settings))
        return status, results.measurements

    return run


def test_a_short_run_ranks_its_forms_without_workers(tmp_path, monkeypatch, cuda, capsys):
    slow = Form("slow", lambda _: lambda x, out: out.copy_(torch.softmax(x + 0, -1)))
    offered = {"widerow": [slow], "torch": [slow, RIGHT]}
    monkeypatch.setattr(pilot, "forms", lambda name, _: offered[name])
    monkeypatch.setattr(pilot, "run", lambda *_: pytest.fail("workers were started"))
    monkeypatch.setattr(session, "unavailable", lambda: {"quack": "absent"})
    case = replace(CASE, contenders=("widerow", "torch", "quack"))
    status, results = run_suite(tmp_path, Suite((case,)), caches=("cold", "between"))
    (found,) = results.measurements
    assert (status, results.runs[found.run].commit) == (0, "abc1234")
    assert {(t.contender, t.cache, t.form, *set(t.samples_us)) for t in found.timings} == {
        (name, cache, form, us)
        for name, form, us in (("widerow", "slow", 3), ("torch", "right", 2))
        for cache in ("cold", "between")
    }
    assert f"MISSED operations, all, between, over {goals.BEST_PEER}" in capsys.readouterr().out


def test_a_form_that_writes_nothing_gives_way_to_the_next(run):
    status, (found,) = run([ranked("widerow", IDLE, 1), ranked("widerow", RIGHT, 2)])
    assert status == 0
    assert list(found.failures) == ["widerow/idle"]
    assert [timing.form for timing in found.timings] == ["right"] * len(CACHES)


def test_a_case_without_a_right_widerow_fails_the_run(run):
    status, (found,) = run([ranked("widerow", IDLE, 1), ranked("torch", RIGHT, 2)])
    assert (status, found.median_us("widerow")) == (1, None)


def test_a_case_that_lacks_a_peer_is_timed_only_in_a_rehearsal(run):
    trials = [ranked("widerow", RIGHT, 1), Trial("torch", RIGHT)]
    assert run(trials) == (1, [])
    status, (found,) = run(trials, rehearsal=True)
    assert (status, found.untried) == (1, ["torch/right"])


def test_an_optional_form_may_go_untried(run):
    optional = Trial("torch", replace(RIGHT, optional=True))
    status, (found,) = run([ranked("widerow", RIGHT, 1), optional])
    assert (status, found.untried) == (0, ["torch/right"])
