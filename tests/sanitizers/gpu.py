"""Runs each GPU test in a process of its own under compute-sanitizer. scripts/sanitize calls this."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GPU_TESTS = "*Gpu*:*LaunchShape*:PlannerTest.*-*/Cpu"
# The library checks every call's error itself, and some tests provoke one.
SANITIZER = "compute-sanitizer --error-exitcode 1 --require-cuda-init no --report-api-errors no"
TOOLS = {
    "memcheck": f"{SANITIZER} --tool memcheck --padding 256",
    "racecheck": f"{SANITIZER} --tool racecheck --kernel-name kns=piazzi",
}
TIMED_OUT = 124


def tests_of(program: Path, pattern: str) -> list[str]:
    command = [str(program), "--gtest_list_tests", f"--gtest_filter={pattern}"]
    names, suite = [], ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    return names


def run(tool: str, program: Path, test: str, seconds: float, logs: Path) -> str:
    log = logs / f"{tool}-{test.replace('/', '-')}.txt"
    start = time.monotonic()
    status, text = TIMED_OUT, ""
    if seconds >= 1:
        limit = ["timeout", "--kill-after=5", f"{seconds:.0f}"]
        command = [*limit, *TOOLS[tool].split(), str(program), f"--gtest_filter={test}"]
        with log.open("w") as output:
            status = subprocess.call(command, stdout=output, stderr=subprocess.STDOUT)
        text = log.read_text(errors="replace")
    if status == 0:
        verdict = "skipped" if "[  SKIPPED ]" in text else "passed"
    elif status == TIMED_OUT and not re.search(r"(?m)^=+ (Invalid|Error: Race|Warning)", text):
        verdict = "unfinished"
    else:
        verdict = "FAILED"
    print(f"{tool} {verdict:10} {time.monotonic() - start:6.1f} s  {test}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--filter", default=GPU_TESTS, help="as --gtest_filter takes it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=1800, help="for each test")
    parser.add_argument("--total-seconds", type=float, default=float("inf"))
    parser.add_argument("--logs", type=Path, default=Path("build/gpu-sanitizer"))
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + arguments.total_seconds

    def run_in_time(program: Path, test: str) -> str:
        seconds = min(arguments.seconds, deadline - time.monotonic())
        return run(arguments.tool, program, test, seconds, arguments.logs)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        futures = [
            pool.submit(run_in_time, program.resolve(), test)
            for program in arguments.programs
            for test in tests_of(program.resolve(), arguments.filter)
        ]
    verdicts = Counter(future.result() for future in futures)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"{arguments.tool}: {counts}; the logs are in {arguments.logs}")
    return 0 if verdicts["passed"] and not verdicts["FAILED"] + verdicts["unfinished"] else 1


if __name__ == "__main__":
    sys.exit(main())
