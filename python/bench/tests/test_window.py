import pytest

import goals
import report
import sections
from cases import FLOORS
from record import Measurement, Record, Run, Timing
from window import floor, network, suite


@pytest.fixture(scope="module")
def inputs():
    return *network.seeded_image(16, 24, "cpu"), network.seeded_weights("cpu")


def test_the_peer_is_the_network_that_the_kernel_computes(inputs):
    pytest.importorskip("widerow")
    outputs = suite.as_network_gives(suite.ours(*inputs)())
    suite.check("widerow", outputs, suite.reference(*inputs))


@pytest.mark.parametrize("name", ["attention.1.score_bias", "mlp.2.down", "head.weight"])
def test_another_network_is_refused(inputs, name):
    features, colour, named = inputs
    changed = suite.reference(features, colour, named | {name: -named[name]})
    with pytest.raises(ValueError, match="relative errors"):
        suite.check("widerow", changed, suite.reference(*inputs))


def test_the_floor_counts_the_kernels_tensor_instructions():
    assert sum(floor.PRODUCTS.values()) == 1072 * 16 * 8 * 16


def test_the_goals_take_the_greatest_floor():
    times_us = {"widerow": 300, "torch-compile": 1200, **dict(zip(FLOORS, (150, 200, 75)))}
    timings = [Timing(name, "warm", "form", [us]) for name, us in times_us.items()]
    found = Measurement("1", "window", suite.CASE, timings, {}, [])
    compiled, floors = goals.verdicts([found], {})
    assert compiled.startswith("MISSED") and "worst 0.250" in compiled
    assert floors.startswith("met") and "worst 1.500" in floors
    results = Record({"1": Run("Card", {}, {}, {})}, [found])
    assert "Card,window,e4m3,1080,1920,warm,widerow,300.000" in results.csv_text()
    assert sections.window([found])[0] in report.markdown(results)
    assert not report.figure.draw(results).axes
