"""Check the very graph that will be timed."""

import torch

from cases import COPIES
from contenders.form import Call, Result
from reference import Reference, ResidualReference, WrongOutput
from timer import Replay, Timer


class Validator:
    def __init__(self, timer: Timer) -> None:
        self.timer = timer
        case, x = timer.case, timer.inputs[0]
        self.reference = (
            ResidualReference(x, timer.weight)
            if case.has_residual
            else Reference(case.op, x, timer.weight)
        )

    def check(self, contender: str, call: Call, replay: Replay, result: Result) -> None:
        """Raise `WrongOutput` unless `replay`, a graph of `call`, gives the right `result`."""
        self.timer.restore()
        if self.timer.case.in_place and contender not in COPIES:
            self.check_in_place(call, replay)
            return
        for tensor in result if isinstance(result, tuple) else [result]:
            tensor.fill_(float("nan"))
        replay.graph.replay()
        output = torch.stack(result) if isinstance(result, tuple) else result
        if contender not in COPIES:
            self.reference.check(output)
        elif not torch.equal(output, self.timer.inputs[0]):
            raise WrongOutput("the copy differs from its source")

    def check_in_place(self, call: Call, replay: Replay) -> None:
        """Each call feeds the next, so rounding errors add up beyond any one call's tolerance.

        The calls are therefore made one by one, and each is checked on the inputs that it got.
        The graph must then end on the same bits.
        """
        timer, operands = self.timer, self.timer.inputs[0]
        for _ in range(timer.chained_calls(replay.cache)):
            reference = ResidualReference(operands, timer.weight)
            call(operands, timer.outputs[0])
            reference.check(operands)
        expected = operands.clone()
        timer.restore()
        replay.graph.replay()
        if not torch.equal(operands, expected):
            raise WrongOutput("the graph's result differs from that of its calls made one by one")
