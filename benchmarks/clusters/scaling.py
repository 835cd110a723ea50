"""Time and peak memory of one command on several numbers of ranks, with one thread each.

    scaling.py --ranks 1 2 4 -- build/bin/piazzi solve scene.txt --device cpu

Memory is the largest resident set of any rank, from reading to writing, as GNU time gives it.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def measure(ranks: int, command: list[str]) -> dict[str, Any]:
    """The report of one run, with the ranks' largest `resident_bytes`."""
    with tempfile.TemporaryDirectory() as folder:
        report, peaks = Path(folder, "report.json"), Path(folder, "peaks")
        timed = ["time", "--append", "--output", str(peaks), "--format", "%M", *command]
        flags = ["--threads", "1", "--quiet", "--report", str(report)]
        subprocess.run(["mpirun", "--oversubscribe", "-n", str(ranks), *timed, *flags], check=True)
        result: dict[str, Any] = json.loads(report.read_text())
        result["resident_bytes"] = 1024 * max(map(int, peaks.read_text().split()))
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run counts")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    print("| Ranks | Seconds | Speed-up | In MPI | Resident MiB | Share | Arrays MiB | Cost |")
    print("|---" * 8 + "|")
    first: dict[str, Any] = {}
    for ranks in arguments.ranks:
        runs = [measure(ranks, arguments.command) for _ in range(arguments.repeats)]
        run = min(runs, key=lambda each: each["total_seconds"])
        first = first or run
        print(
            f"| {ranks} | {run['total_seconds']:.2f} "
            f"| {first['total_seconds'] / run['total_seconds']:.2f} "
            f"| {run['traffic']['seconds']:.2f} | {run['resident_bytes'] / 2**20:.0f} "
            f"| {run['resident_bytes'] / first['resident_bytes']:.1%} "
            f"| {run['peak_host_bytes'] / 2**20:.0f} | {run['final_cost']:.10e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
