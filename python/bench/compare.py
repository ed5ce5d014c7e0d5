"""Show how widerow's speed changed between two records. Needs no GPU.

Cards and runs differ, so what is compared is widerow's time over the copy's in its own run.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import record
from cases import CACHES
from ratios import costs
from record import Record


def changes(before: Record, after: Record, worst: int) -> Iterator[str]:
    for cache in CACHES:
        old, new = (costs(results.measurements, "copy", cache) for results in (before, after))
        factors = {case: new[case] / old[case] for case in new if case in old}
        if not factors:
            continue
        mean = geometric_mean(factors.values())
        yield f"{cache}: {mean - 1:+.1%} in the geometric mean of {len(factors)} cases"
        for case in sorted(factors, key=lambda case: -factors[case])[:worst]:
            ratios = f"{old[case]:.3f} to {new[case]:.3f} times the copy"
            yield f"  {factors[case] - 1:+7.1%} {case}: {ratios}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path, help="a folder with a peers.json")
    parser.add_argument("after", type=Path, help="another")
    parser.add_argument("--worst", type=int, default=10, help="how many cases to list")
    options = parser.parse_args()
    lines = list(changes(record.load(options.before), record.load(options.after), options.worst))
    if not lines:
        raise SystemExit("the records share no case that timed both widerow and the copy")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
