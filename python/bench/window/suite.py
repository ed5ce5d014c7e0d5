"""Compile the peer's forms side by side, check every contender, and time them together."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from cases import FLOORS, Case
from pilot import describe_failure
from record import Measurement, Timing, fastest
from timer import Timer
from window import floor, network, peer

CASE = Case("window", "e4m3", peer.HEIGHT, peer.WIDTH, False, ("widerow", "torch-compile", *FLOORS))
CALLS, ROUNDS = 8, 21
# Of each output's norm. It catches a different network; `widerow window` checks the bits.
TOLERANCES = {"widerow": 0.1, "torch-compile": 0.01}
# What is left of the budget once compiling stops.
TIMING_S = 8


def check(contender: str, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    errors = [float((a - e).norm() / e.norm()) for a, e in zip(actual, expected, strict=True)]
    if not all(error <= TOLERANCES[contender] for error in errors):
        raise ValueError(f"the outputs' relative errors are {errors}")


def reference(features: Tensor, colour: Tensor, named: network.Weights) -> Sequence[Tensor]:
    weights = network.joined({name: tensor.float() for name, tensor in named.items()})
    return network.network(features.float(), colour.float(), weights, network.attend_plainly)


def ours(
    features: Tensor, colour: Tensor, named: network.Weights
) -> Callable[[], Sequence[Tensor]]:
    from widerow import window

    packed = window.pack_features(features), colour, window.pack_weights(named)
    return lambda: window.encode(*packed)


def as_network_gives(outputs: Sequence[Tensor]) -> list[Tensor]:
    from widerow.window import unpack_features

    arena, merged, *colours = outputs
    planes = unpack_features(merged).unbind()
    return [unpack_features(arena), torch.cat(planes, -1), *(c[..., :3] for c in colours)]


def start_compiling(form: str) -> subprocess.Popen[bytes]:
    threads = max(len(os.sched_getaffinity(0)) // len(peer.FORMS), 1)
    settings = {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), "TORCHINDUCTOR_WORKER_START": "fork"}
    command = [sys.executable, "-m", "window.peer", form]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], env=os.environ | settings)


def measure(run: str, deadline: float) -> Measurement:
    workers = {form: start_compiling(form) for form in peer.FORMS}
    found = Measurement(run, "window", CASE, [], {}, [])
    try:
        inputs = *network.seeded_image(CASE.rows, CASE.cols, "cuda"), network.seeded_weights("cuda")
        expected = reference(*inputs)
        call = ours(*inputs)
        check("widerow", as_network_gives(call()), expected)
        calls: dict[tuple[str, str], Callable[[], object]] = {("widerow", "planned"): call}
        probes = floor.probes(CASE.rows, CASE.cols)
        for name, probe in probes.items():
            probe.run()
            calls[name, probe.form] = probe.run
        for form, worker in workers.items():
            try:
                call = peer.build(form, *inputs)
                if status := worker.wait(deadline - TIMING_S - time.monotonic()):
                    raise RuntimeError(f"its compiler exited with status {status}")
                check("torch-compile", call(), expected)
                calls["torch-compile", form] = call
                print(
                    f"window, {form}: ready with {deadline - time.monotonic():.0f} s left",
                    flush=True,
                )
            except subprocess.TimeoutExpired:
                found.untried.append(f"torch-compile/{form}")
            except Exception:
                found.failures[f"torch-compile/{form}"] = describe_failure(form)
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()

    # The inputs are larger than L2, so every call is as good as cold, and no rotation is needed.
    timer = Timer(replace(CASE, dtype="f16"), CALLS)
    replays = [timer.capture(lambda *_, call=call: call(), "warm")[0] for call in calls.values()]
    timings = []
    for (name, form), samples_us in zip(calls, timer.samples_us(replays, ROUNDS)):
        share = probes[name].share if name in probes else 1
        timings.append(Timing(name, "warm", form, [round(share * us, 3) for us in samples_us]))
        print(f"window, {name}, {form}: {share * median(samples_us):.1f} us", flush=True)
    return replace(found, timings=fastest(timings))
