"""Streams, threads and graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from formulas import assert_right, assert_same, logits

import widerow

pytestmark = pytest.mark.gpu

# The wider rows fit no cluster, so their blocks meet in a workspace.
each_shape = pytest.mark.parametrize("shape", [(16, 131072), (1, 1 << 20), (3, 1 << 22)], ids=str)
CALLS = 20
SLEEP_CYCLES = 10_000_000


class Job:
    """Calls whose results are all kept, so that one disturbed call shows."""

    def __init__(self, shape):
        self.x = logits(shape, "cuda")
        self.expected = widerow.rms_softmax(self.x)
        assert_right("rms_softmax", self.x, 1e-5, self.expected)
        self.results = torch.zeros(CALLS, *shape, device="cuda")
        self.stream = torch.cuda.Stream()
        torch.cuda.synchronize()

    def run(self):
        for result in self.results:
            widerow.rms_softmax(self.x, out=result)

    def check(self):
        torch.cuda.synchronize()
        assert (self.results == self.expected).all()
        self.results.zero_()
        torch.cuda.synchronize()


def release_together(streams):
    """Holds the streams back, so that what is queued on them next really runs side by side."""
    torch.cuda._sleep(SLEEP_CYCLES)
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())


def test_a_call_runs_on_the_current_stream():
    source, x = logits((4, 50257), "cuda"), torch.zeros(4, 50257, device="cuda")
    widerow.softmax(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLEEP_CYCLES)
        x.copy_(source)
        assert_right("softmax", source, 1.0, widerow.softmax(x))


@each_shape
def test_each_call_sees_the_result_of_the_one_before(shape):
    x = logits(shape, "cuda")
    results = []
    for programmatic in [False, True]:
        y = x.clone()
        torch.cuda._sleep(SLEEP_CYCLES)
        for _ in range(CALLS):
            widerow.log_softmax(y, 0.9, out=y, programmatic=programmatic)
            widerow.rms_norm(y, x[0], out=y, programmatic=programmatic)
        results.append(y)
    assert results[0].isfinite().all()
    assert_same(*results)


@each_shape
def test_threads_on_their_own_streams_and_on_one(shape):
    def work(job, stream):
        with torch.cuda.stream(stream):
            job.run()

    jobs = [Job(shape) for _ in range(4)]
    for streams in [[job.stream for job in jobs], [jobs[0].stream] * 4]:
        release_together(streams)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, jobs, streams))
        for job in jobs:
            job.check()


@each_shape
def test_two_graphs_captured_on_one_stream_and_replayed_on_two(shape):
    jobs, graphs = [Job(shape), Job(shape)], [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    for job, graph in zip(jobs, graphs):
        with torch.cuda.graph(graph, stream=jobs[0].stream):
            job.run()
    for _ in range(3):
        release_together([job.stream for job in jobs])
        for job, graph in zip(jobs, graphs):
            with torch.cuda.stream(job.stream):
                graph.replay()
        for job in jobs:
            job.check()


@each_shape
def test_parallel_branches_of_one_graph(shape):
    trunk, branch, graph = Job(shape), Job(shape), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=trunk.stream):
        branch.stream.wait_stream(trunk.stream)
        trunk.run()
        with torch.cuda.stream(branch.stream):
            branch.run()
        trunk.stream.wait_stream(branch.stream)
    for _ in range(3):
        graph.replay()
        trunk.check()
        branch.check()


def test_a_new_shape_inside_a_capture_and_new_input_on_each_replay():
    x, graph = logits((5, 1_234_567), "cuda", torch.bfloat16), torch.cuda.CUDAGraph()
    temperatures = torch.ones(5, device="cuda")
    with torch.cuda.graph(graph):
        y = widerow.softmax(x, temperatures, out_dtype=torch.float32)
    for _ in range(3):
        x.normal_()
        temperatures.uniform_(0.5, 2)
        graph.replay()
        assert_right("softmax", x, temperatures, y)


@each_shape
def test_a_chain_of_add_rms_norm_in_place_in_a_graph(shape):
    def chain(x, residual, programmatic):
        for _ in range(CALLS):
            widerow.add_rms_norm(x, residual, out=(x, residual), programmatic=programmatic)

    start, graph = logits((2, *shape), "cuda"), torch.cuda.CUDAGraph()
    found, expected = start.clone(), start.clone()
    chain(*expected, programmatic=False)
    with torch.cuda.graph(graph):
        chain(*found, programmatic=True)
    for _ in range(2):
        found.copy_(start)
        graph.replay()
        assert_same(found, expected)


def test_reset_keeps_graphs_valid():
    job, graph = Job((1, 1 << 20)), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        job.run()
    for _ in range(2):
        graph.replay()
        widerow.reset()
        job.check()


@pytest.mark.parametrize("programmatic", [False, True])
def test_the_benchmarks_copy(programmatic):
    x = logits((3, 50257), "cuda")
    out = torch.zeros_like(x)
    widerow._copy(x, out, 256, 4, programmatic)
    assert_same(out, x)
