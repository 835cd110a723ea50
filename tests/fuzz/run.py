"""Fuzzes each parser for a number of processor seconds. scripts/fuzz calls this.

libFuzzer's own limit is on the clock, which says little on a busy machine. So it runs in slices,
over a corpus that is kept, and the sample that is furthest behind goes next.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from samples import ROOT, Sample, dictionary, samples

PROGRAM = ROOT / "build-fuzz" / "bin" / "fuzz_parsers"
CORPUS = ROOT / "build-fuzz" / "corpus"
LONGEST_SLICE = 90


@dataclass
class Target:
    """One sample of a parser, and its share of the parser's time."""

    parser: str
    sample: Sample
    wanted_seconds: float
    seconds: float = 0
    executions: int = 0
    failed: bool = False

    @property
    def corpus(self) -> Path:
        return CORPUS / f"{self.parser}-{self.sample.file}"

    @property
    def totals(self) -> Path:
        return Path(f"{self.corpus}.json")


def run_slice(target: Target) -> None:
    sample = target.sample
    target.corpus.mkdir(parents=True, exist_ok=True)
    (target.corpus / "sample").write_bytes(sample.files[sample.file])
    seconds = min(LONGEST_SLICE, 2 + math.ceil(target.wanted_seconds - target.seconds))
    # Writers wait for the disk, so the files are best kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as top:
        words, work = Path(top, "words"), Path(top, "work")
        words.write_text(dictionary(target.parser))
        work.mkdir()
        for name, content in sample.files.items():
            (work / name).write_bytes(content)
        flags = {
            "max_total_time": seconds,
            "timeout": 100,
            "dict": words,
            "artifact_prefix": f"{target.corpus}-",
            "print_funcs": 0,
            "print_final_stats": 1,
        }
        with Path(f"{target.corpus}.log").open("w+", errors="replace") as log:
            process = subprocess.Popen(
                [PROGRAM, *(f"-{name}={value}" for name, value in flags.items()), target.corpus],
                cwd=work,
                env=os.environ
                | {"PIAZZI_FUZZ_READER": sample.reader, "PIAZZI_FUZZ_FILE": sample.file},
                stderr=log,
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            log.seek(0)
            text = log.read()
    counted = re.search(r"stat::number_of_executed_units: (\d+)", text)
    target.executions += int(counted[1]) if counted else 0
    target.seconds += usage.ru_utime + usage.ru_stime
    target.totals.write_text(json.dumps([target.seconds, target.executions]))
    if process.returncode != 0:
        target.failed = True
        print(f"{target.parser} FAILED:", re.split(r"(?m)^#\d.*", text)[-1], flush=True)


def run_all(targets: list[Target], jobs: int) -> None:
    running: dict[Future[None], Target] = {}
    with ThreadPoolExecutor(jobs) as pool:
        while True:
            due = [
                target
                for target in targets
                if target.seconds < target.wanted_seconds
                and not target.failed
                and target not in running.values()
            ]
            due.sort(key=lambda target: target.seconds / target.wanted_seconds)
            for target in due[: jobs - len(running)]:
                running[pool.submit(run_slice, target)] = target
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                del running[future]


def main() -> int:
    parsers = samples()
    command = argparse.ArgumentParser(prog="scripts/fuzz", description="Fuzzes the parsers")
    command.add_argument("--seconds", type=int, default=600, help="on a processor, for each parser")
    command.add_argument("--parser", action="append", choices=parsers, help="default: all")
    command.add_argument("--jobs", type=int, default=os.cpu_count())
    command.add_argument("--resume", action="store_true", help="count the last run's seconds too")
    arguments = command.parse_args()

    targets = {
        name: [Target(name, one, arguments.seconds / len(parsers[name])) for one in parsers[name]]
        for name in arguments.parser or parsers
    }
    every = [target for group in targets.values() for target in group]
    for target in every:
        if arguments.resume and target.totals.exists():
            target.seconds, target.executions = json.loads(target.totals.read_text())
    run_all(every, arguments.jobs)
    for name, group in targets.items():
        seconds = sum(target.seconds for target in group)
        executions = sum(target.executions for target in group)
        verdict = "FAILED" if any(target.failed for target in group) else "passed"
        print(f"{name:14} {seconds:6.0f} s {executions:12,} executions  {verdict}")
    return 1 if any(target.failed for target in every) else 0


if __name__ == "__main__":
    sys.exit(main())
