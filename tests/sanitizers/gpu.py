"""Runs the GPU tests under compute-sanitizer, with a verdict on each. scripts/sanitize calls this.

A process takes seconds to start under the tool, so each runs many tests. But racecheck slows a
kernel a thousandfold, and --launches can spare it a solve's later iterations, which repeat.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GPU_TESTS = "*Gpu*:*LaunchShape*:*Resident*:PlannerTest.*-*/Cpu"
# The library checks every call's error itself, and some tests provoke one.
SANITIZER = "compute-sanitizer --error-exitcode 1 --require-cuda-init no --report-api-errors no"
TOOLS = {
    "memcheck": f"{SANITIZER} --tool memcheck --padding 256",
    # ForEachKernel has no shared memory.
    "racecheck": f"{SANITIZER} --tool racecheck --racecheck-num-workers 3 "
    "--kernel-name kns=piazzi --kernel-name-exclude kns=ForEachKernel",
}
TIMED_OUT = 124
FINDING = re.compile(r"(?m)^(=+ (Invalid|Error|Warning|Program hit)|\[  FAILED  \] \S+.* ms\))")


def tests_of(program: Path, pattern: str) -> list[str]:
    command = [str(program), "--gtest_list_tests", f"--gtest_filter={pattern}"]
    names, suite = [], ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    return names


def verdict_on(test: str, output: str) -> str:
    own = output.partition(f"[ RUN      ] {test}\n")[2].partition("[ RUN      ]")[0]
    if FINDING.search(own):
        return "FAILED"
    if "[       OK ]" in own:
        return "passed"
    return "skipped" if "[  SKIPPED ]" in own else "unfinished"


def run(program: Path, tests: list[str], arguments: argparse.Namespace) -> list[str]:
    tool = arguments.tool
    log = arguments.logs / f"{tool}-{tests[0].replace('/', '-')}.txt"
    command = ["timeout", str(arguments.seconds), *TOOLS[tool].split()]
    command += ["--launch-count", str(arguments.launches), str(program), "--gtest_color=no"]
    with log.open("w") as output:
        status = subprocess.call(
            [*command, "--gtest_filter=" + ":".join(tests)], stdout=output, stderr=subprocess.STDOUT
        )
    text = log.read_text(errors="replace")
    verdicts = {test: verdict_on(test, text) for test in tests}
    if status not in (0, TIMED_OUT):
        verdicts[program.name] = "FAILED"
    for test, verdict in verdicts.items():
        print(f"{tool} {verdict:10} {test}", flush=True)
    return list(verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--filter", default=GPU_TESTS, help="as --gtest_filter takes it")
    parser.add_argument("--shards", type=int, default=1, help="processes for each program")
    parser.add_argument("--jobs", type=int, default=4, help="processes at a time")
    parser.add_argument("--seconds", type=int, default=0, help="for each process; 0 is no limit")
    parser.add_argument(
        "--launches", type=int, default=0, help="to check in each test, from its first; 0 is all"
    )
    parser.add_argument("--logs", type=Path, default=Path("build/gpu-sanitizer"))
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)

    futures = []
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for program in map(Path.resolve, arguments.programs):
            tests = tests_of(program, arguments.filter)
            shards = len(tests) if arguments.launches else min(arguments.shards, len(tests))
            for first in range(shards):
                futures.append(pool.submit(run, program, tests[first::shards], arguments))
    verdicts = Counter(verdict for future in futures for verdict in future.result())
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"{arguments.tool}: {counts}; the logs are in {arguments.logs}")
    return 0 if verdicts["passed"] and not verdicts["FAILED"] + verdicts["unfinished"] else 1


if __name__ == "__main__":
    sys.exit(main())
