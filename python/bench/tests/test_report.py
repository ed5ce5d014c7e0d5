import csv

import pytest

import goals
import record
import report
from cases import CACHES, SAMPLING, Case
from record import Measurement, Record, Run, Timing

PRIMARY = Case("rms-softmax", "f32", 16, 131072)


def measured(run, suite, case, times_us):
    timings = [
        Timing(name, cache, "form", [us, us / 2, us * 9])
        for name, us in times_us.items()
        for cache in CACHES
    ]
    found = Measurement(run, suite, case, timings, {}, [])
    return Record({run: Run("Card, 80GB", {}, {}, {})}, [found])


def csv_rows(folder):
    with (folder / "peers.csv").open() as file:
        return list(csv.reader(file))


def test_the_csv_has_the_agreed_columns_and_medians(tmp_path):
    results = measured("1", "protocol", PRIMARY, {"widerow": 6})
    results.save(tmp_path)
    header, _, warm = csv_rows(tmp_path)
    assert ",".join(header) == "card,op,dtype,rows,cols,cache,contender,median_us"
    assert warm == [
        "Card, 80GB",
        "rms-softmax",
        "f32",
        "16",
        "131072",
        "warm",
        "widerow",
        "6.000",
    ]
    assert record.load(tmp_path) == results


def test_a_rerun_replaces_only_its_own_cases_in_either_order(tmp_path):
    results = measured("2", "protocol", PRIMARY, {"widerow": 6})
    results.merge(measured("1", "protocol", PRIMARY, {"widerow": 7, "torch": 50}))
    results.merge(measured("0", "operations", Case("softmax", "f16", 1, 8), {"copy": 1}))
    results.merge(measured("3", "cliffs", PRIMARY, {"widerow": 8, "copy": 3}))
    results.save(tmp_path)
    warm = [(row[1], *row[6:]) for row in csv_rows(tmp_path) if row[5] == "warm"]
    assert warm == [("rms-softmax", "widerow", "6.000"), ("softmax", "copy", "1.000")]
    assert set(record.load(tmp_path).runs) == {"0", "2", "3"}


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 2}'])
def test_an_unreadable_record_is_named(tmp_path, text):
    (tmp_path / "peers.json").write_text(text)
    with pytest.raises(SystemExit, match="cannot read the record"):
        record.load(tmp_path)


def test_goals_are_met_missed_or_not_measured():
    times_us = {"widerow": 6, "copy": 4, "torch-compile": 12}
    text = goals.protocol(measured("1", "protocol", PRIMARY, times_us).measurements)[-1]
    assert "1.500 (≤ 1.85, met)" in text
    assert "2.000 (≥ 2.2, **missed**)" in text
    assert "| faster than Triton | not measured |" in text


def test_a_cliff_is_judged_per_element():
    results = measured("1", "cliffs", Case("rms-softmax", "f32", 1, 4096), {"widerow": 4})
    awkward = Case("rms-softmax", "f32", 1, 5120)
    results.merge(measured("1", "cliffs", awkward, {"widerow": 6}))
    text = goals.cliffs(results.measurements)[-1]
    assert "| 5120 | 4096 | 1.200 (≤ 1.15, **missed**) |" in text


def test_operations_are_summarised_and_those_behind_are_named():
    results = Record()
    for rows, ours_us in ((1, 5), (2, 11)):
        times_us = {"widerow": ours_us, "torch": 30, "liger": 10}
        results.merge(measured("1", "operations", Case("softmax", "f16", rows, 8), times_us))
    text = "\n".join(goals.operations(results.measurements))
    assert "| `softmax`, warm | – | – | 1.45 (0.91 to 2.00) |" in text
    assert "1 of 2 cases; worst 1.100 (≤ 1.02, **missed**), softmax-f16-2x8" in text
    assert "| softmax-f16-2x8 | cold | 11.00 | 10.00 (liger) |" in text
    assert "softmax-f16-1x8" not in text and "max-autotune" not in text

    results.measurements[0].untried = ["torch-compile/autotune-pdl"]
    results.merge(measured("1", "operations", SAMPLING, {"widerow": 6, "torch-compile": 9}))
    text = "\n".join(goals.operations(results.measurements))
    assert "In 1 of the cases, the time budget ran out" in text
    assert "| faster than `torch.compile` | 1.500 (≥ 2, **missed**) |" in text


def test_publishing_touches_only_the_marked_part_and_repeats_exactly(tmp_path):
    results = measured("1", "protocol", PRIMARY, {"widerow": 6, "copy": 4})
    page = tmp_path / "page.md"
    page.write_text("no markers")
    with pytest.raises(SystemExit, match="needs the lines"):
        report.publish(results, page)
    page.write_text(f"above\n{report.BEGIN}\nstale\n{report.END}\nbelow\n")
    report.publish(results, page)
    text, plot = page.read_text(), (tmp_path / report.PLOT).read_text()
    assert text.startswith("above\n") and text.endswith("\nbelow\n")
    assert "stale" not in text and "| widerow | 6.00 |" in text
    report.publish(results, page)
    assert (page.read_text(), (tmp_path / report.PLOT).read_text()) == (text, plot)


def test_a_run_is_outdated_by_its_own_kind_of_kernel_alone():
    hashes = {"sm_90/window.ptx": "a", "sm_90/copy.ptx": "b", "source.sha256": "c"}
    results = measured("rows", "protocol", PRIMARY, {"widerow": 6})
    results.merge(measured("image", "window", Case("window", "e4m3", 2, 2), {"widerow": 6}))
    for run in results.runs.values():
        run.ptx_sha256 = hashes
    outdated = [results.outdated_runs({**hashes, changed: "new"}) for changed in hashes]
    assert outdated == [["image"], ["rows"], []]
