"""Generate the manual's and the README's tables, and the plot, from the record. Needs no GPU."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import figure
import headline
import record
import sections
from provenance import ROOT, ptx_sha256
from record import Measurement, Record
from tables import table

BEGIN, END = "<!-- peers:begin -->", "<!-- peers:end -->"
PLOT = "peers.svg"


def commit_name(commit: str | None) -> str:
    return f"commit `{commit}`" if commit else "an unknown commit"


def suite_parts(results: Record, found: list[Measurement], section: sections.Section) -> list[str]:
    """No table mixes commits. The one that was measured last comes first."""
    parts = []
    runs = sorted({m.run for m in found}, reverse=True)
    for commit in dict.fromkeys(results.runs[run].commit for run in runs):
        members = [m for m in found if results.runs[m.run].commit == commit]
        if tables := section.tables(members):
            parts += [f"**At {commit_name(commit)}:**", *tables, *failures(members)]
    return [f"### {section.title}", section.lead, *parts] if parts else []


def failures(found: list[Measurement]) -> list[str]:
    failed = {
        (name, m.case)
        for m in found
        for name in (form.split("/")[0] for form in m.failures)
        if all(timing.contender != name for timing in m.timings)
    }
    counts = sorted(Counter(name for name, _ in failed).items())
    return [f"{name} failed or was wrong in {count} of the cases." for name, count in counts]


def run_parts(results: Record, card: str) -> list[str]:
    rows, versions = [], set()
    for name, run in sorted(results.runs.items()):
        if run.card == card:
            suites = {m.suite for m in results.measurements if m.run == name}
            suites |= {"calls"} if run.host_samples_us else set()
            commit = f"`{run.commit}`" if run.commit else "unknown"
            rows.append([name, commit, ", ".join(sorted(suites))])
            versions |= {f"{package} {version}" for package, version in run.versions.items()}
    return [
        "### Runs",
        *table([f"run on the {card}", "commit", "suites"], rows),
        f"Measured with {', '.join(sorted(versions))}.",
    ]


def card_parts(results: Record, card: str) -> list[str]:
    found = [m for m in results.measurements if results.card(m) == card]
    parts = []
    for suite, section in sections.SECTIONS.items():
        parts += suite_parts(results, [m for m in found if m.suite == suite], section)
    if name := results.host_runs().get(card):
        run = results.runs[name]
        parts += ["### Host time", f"**At {commit_name(run.commit)}:**"]
        parts += sections.host(run.host_samples_us)
    return parts + run_parts(results, card)


def markdown(results: Record) -> str:
    parts = []
    for card in sorted({run.card for run in results.runs.values()}):
        parts += [f"## Times on the {card}", *card_parts(results, card)]
    return "\n\n".join([f"![Time over the copy's, by the size of the input]({PLOT})", *parts])


def replace_marked(page: Path, tables: str) -> None:
    text = page.read_text() if page.is_file() else ""
    before, _, rest = text.partition(BEGIN)
    _, marked, after = rest.partition(END)
    if not marked:
        raise SystemExit(f"{page} needs the lines {BEGIN} and {END}")
    record.replace_text(page, f"{before}{BEGIN}\n\n{tables}\n\n{END}{after}")


def publish(results: Record, page: Path) -> None:
    plot = figure.svg(results)
    replace_marked(page, markdown(results))
    record.replace_text(page.with_name(PLOT), plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "results")
    parser.add_argument("--page", type=Path, help="write this page, not the manual and the README")
    parser.add_argument("--merge", type=Path, help="first add the record in this folder")
    options = parser.parse_args()

    results = record.load(options.results)
    if options.merge:
        if not (other := record.load(options.merge)).runs:
            raise SystemExit(f"there is no record in {options.merge}")
        results.merge(other)
        results.save(options.results)
        results = record.load(options.results)
    if not results.runs:
        raise SystemExit(f"there is no record in {options.results}")
    publish(results, options.page or ROOT / "docs" / "performance.md")
    if not options.page:
        replace_marked(ROOT / "README.md", headline.markdown(results) + headline.models(results))
    for name in results.outdated_runs(ptx_sha256()):
        print(f"the run of {name} measured other PTX than ptx/", file=sys.stderr)


if __name__ == "__main__":
    main()
