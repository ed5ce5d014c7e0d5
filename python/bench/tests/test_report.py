import csv
import json
from dataclasses import replace

import pytest

import compare
import goals
import headline
import record
import report
import sections
from cases import CACHES, HEADLINE, Case
from provenance import ROOT
from record import Measurement, Record, Run, Timing

PRIMARY = Case("rms-softmax", "f32", 16, 131072)


def measured(run, suite, case, times_us, commit=None, caches=CACHES):
    timings = [
        Timing(name, cache, "form", [us, us / 2, us * 9])
        for name, us in times_us.items()
        for cache in caches
    ]
    found = Measurement(run, suite, case, timings, {}, [])
    return Record({run: Run("Card, 80GB", {}, {}, {}, {}, commit)}, [found])


def csv_rows(folder):
    with (folder / "peers.csv").open() as file:
        return list(csv.reader(file))


def test_the_csv_has_the_agreed_columns_and_medians(tmp_path):
    results = measured("1", "protocol", PRIMARY, {"widerow": 6})
    results.save(tmp_path)
    header, *_, warm = csv_rows(tmp_path)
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
    results = measured("2", "protocol", PRIMARY, {"widerow": 6, "copy": 2})
    results.merge(measured("1", "protocol", PRIMARY, {"widerow": 7}))
    results.merge(measured("0", "operations", Case("softmax", "f16", 1, 8), {"copy": 1}))
    results.merge(measured("3", "cliffs", PRIMARY, {"widerow": 8, "copy": 3}))
    results.save(tmp_path)
    warm = [(row[1], *row[6:]) for row in csv_rows(tmp_path) if row[5] == "warm"]
    assert warm == [
        ("rms-softmax", "copy", "2.000"),
        ("rms-softmax", "widerow", "6.000"),
        ("softmax", "copy", "1.000"),
    ]
    assert set(record.load(tmp_path).runs) == {"0", "2", "3"}


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 2}'])
def test_an_unreadable_record_is_named(tmp_path, text):
    (tmp_path / "peers.json").write_text(text)
    with pytest.raises(SystemExit, match="cannot read the record"):
        record.load(tmp_path)


def test_a_partial_run_erases_no_peer_and_lends_it_no_time(tmp_path):
    case = Case("softmax", "f16", 1, 8)
    results = measured("1", "operations", case, {"widerow": 8, "copy": 2, "liger": 10}, "old")
    results.merge(measured("2", "operations", case, {"widerow": 3, "copy": 1}, "new"))
    results.save(tmp_path)
    warm = [row[6:] for row in csv_rows(tmp_path) if row[5] == "warm"]
    assert warm == [["copy", "2.000"], ["liger", "10.000"], ["widerow", "8.000"]]
    _, new, old = report.markdown(record.load(tmp_path)).split("**At commit ")
    assert new.startswith("`new`") and "| copy, warm | 3.00 |" in new and "liger" not in new
    assert old.startswith("`old`") and "| copy, warm | 4.00 |" in old
    assert "| liger, warm | 0.80 |" in old

    results.runs["2"].commit = "old"
    text = report.markdown(results)
    assert "| copy, warm | 3.00 |" in text and "| liger, warm | 0.80 |" in text


def test_a_run_of_one_cache_mode_keeps_the_others():
    results = measured("1", "protocol", PRIMARY, {"widerow": 6}, caches=["warm"])
    results.merge(measured("2", "protocol", PRIMARY, {"widerow": 7}, caches=["between"]))
    warm, between = sections.protocol(results.measurements)
    assert "warm" in warm and "6.00" in warm and "between" in between and "7.00" in between
    assert len(results.csv_text().splitlines()) == 3


def test_a_record_without_the_optional_fields_loads_and_reports(tmp_path):
    run = {"card": "Card", "versions": {}, "ptx_sha256": {}, "unavailable": {}}
    case = {"op": "rms-softmax", "dtype": "f32", "rows": 16, "cols": 131072, "misaligned": False}
    timing = {"contender": "widerow", "cache": "warm", "form": "planned", "samples_us": [6]}
    entry = {"run": "1", "suite": "protocol", "case": case, "timings": [timing]}
    entry |= {"failures": {}, "untried": []}
    stored = {"version": 1, "runs": {"1": run}, "measurements": [entry]}
    (tmp_path / "peers.json").write_text(json.dumps(stored))
    text = report.markdown(record.load(tmp_path))
    assert "At an unknown commit" in text and "| widerow | 6.00 |" in text


def test_the_stored_record_gives_the_stored_csv_and_page():
    results = record.load(ROOT / "results")
    assert results.csv_text() == (ROOT / "results" / "peers.csv").read_text()
    assert report.markdown(results) in (ROOT / "docs" / "performance.md").read_text()
    readme = (ROOT / "README.md").read_text()
    assert headline.markdown(results) + headline.models(results) in readme
    assert "times as fast" in headline.models(results) and not headline.models(Record())
    assert headline.markdown(results).count("\n") == len(headline.CALLS) + 1


def test_the_readme_has_the_latest_contest_with_its_best_peer():
    case = headline.CALLS[0][1]
    results = measured("1", "sampling", case, {"widerow": 1, "vllm": 9, "torch": 8, "flashinfer": 7})
    results.merge(measured("2", "sampling", case, {"widerow": 4, "vllm": 3, "torch": 5}))
    results.merge(measured("3", "sampling", case, {"widerow": 2}))
    assert headline.markdown(results).endswith("| 4.00 | 3.00, vllm | 0.75× |")


def test_a_cliff_is_judged_per_element_within_one_run():
    results = measured("1", "cliffs", Case("rms-softmax", "f32", 1, 4096), {"widerow": 4})
    awkward = Case("rms-softmax", "f32", 1, 5120)
    results.merge(measured("1", "cliffs", awkward, {"widerow": 6}))
    assert "| 5120 | 4096 | 1.20 |" in sections.cliffs(results.measurements)[-1]
    results.merge(measured("2", "cliffs", awkward, {"widerow": 6}))
    assert not sections.cliffs(results.measurements)


def test_operations_are_summarised_and_those_behind_are_named():
    results = Record()
    for rows, ours_us in ((1, 5), (2, 11)):
        times_us = {"widerow": ours_us, "torch": 30, "liger": 10}
        results.merge(measured("1", "operations", Case("softmax", "f16", rows, 8), times_us))
    text = "\n".join(sections.operations(results.measurements))
    assert "| liger, between | 0.80 (0.50 to 1.10) |" in text
    assert text.startswith("Measured in f16.") and "faster: 1 of 2 warm" in text
    assert "| softmax-f16-2x8, cold | 11.00 | 10.00 (liger) | 1.10 |" in text
    assert "softmax-f16-1x8" not in text and "max-autotune" not in text

    results.measurements[0].untried = ["torch-compile/autotune-pdl"]
    results.merge(measured("1", "operations", HEADLINE, {"widerow": 6, "torch-compile": 9}))
    text = "\n".join(sections.operations(results.measurements))
    assert text.startswith("Measured in f32, f16.")
    assert "In 1 of the cases, the time budget ran out" in text
    assert "| torch-compile | 9.00 | 9.00 | 9.00 |" in text


def test_narrow_rows_show_their_worst_case_and_meet_their_own_goals():
    results = Record()
    for case, ours_us in (
        (Case("softmax", "bf16", 65536, 64), 5),
        (Case("rms-norm", "f32", 32768, 64), 6),
        (Case("softmax", "bf16", 16384, 64), 9),
        (Case("softmax", "bf16", 131072, 32), 10),
    ):
        times_us = {"widerow": ours_us, "copy": 4, "torch": 10}
        results.merge(measured("1", "narrow", case, times_us, caches=["warm", "between"]))
    text = "\n".join(sections.narrow(results.measurements))
    assert "| width | over torch, 8 MiB | over copy, 8 MiB |" in text
    assert "| 64 | 0.60 / 0.60 | 1.50 / 1.50 |" in text
    assert "| `softmax`, 16384 × 64 | 9.00 / 9.00 | 10.00 / 10.00 | 4.00 / 4.00 |" in text
    eager, _, copy, _ = goals.verdicts(results.measurements, {})
    assert eager.startswith("met") and "4 of 4" in eager
    assert copy.startswith("MISSED") and "1 of 2, worst 1.500 at rms-norm-f32-32768x64" in copy


def test_calls_in_place_are_kept_apart_from_those_out_of_place():
    case = Case("add-rms-norm", "bf16", 16, 4096)
    results = measured("1", "residual", case, {"widerow": 4, "quack": 5})
    times_us = {"widerow": 3, "quack": 6, "flashinfer": 2}
    results.merge(measured("1", "residual", replace(case, in_place=True), times_us))
    text = report.markdown(results)
    assert "| quack, warm | 0.50 | 0.80 |" in text and "| flashinfer, warm | 1.50 | – |" in text
    assert "add-rms-norm-in-place,bf16,16,4096,between,quack,6.000" in results.csv_text()
    words = [line.split()[0] for line in goals.verdicts(results.measurements, {})]
    assert words == ["MISSED"] * 3 + ["met"] * 3


def test_records_are_compared_by_their_ratios_to_the_copy():
    before = measured("1", "protocol", PRIMARY, {"widerow": 6, "copy": 3}, caches=["warm"])
    after = measured("2", "protocol", PRIMARY, {"widerow": 4.4, "copy": 2})
    mean, worst = compare.changes(before, after, worst=5)
    assert mean == "warm: +10.0% in the geometric mean of 1 cases"
    assert worst.endswith(f"{PRIMARY}: 2.000 to 2.200 times the copy")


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


@pytest.mark.parametrize("kind", ["ptx", "ptx.gz"])
def test_a_run_is_outdated_by_its_own_kind_of_kernel_alone(kind):
    hashes = {f"sm_90/window.{kind}": "a", f"sm_90/copy.{kind}": "b", "source.sha256": "c"}
    results = measured("rows", "protocol", PRIMARY, {"widerow": 6})
    results.merge(measured("image", "window", Case("window", "e4m3", 2, 2), {"widerow": 6}))
    for run in results.runs.values():
        run.ptx_sha256 = hashes
    outdated = [results.outdated_runs({**hashes, changed: "new"}) for changed in hashes]
    assert outdated == [["image"], ["rows"], []]
