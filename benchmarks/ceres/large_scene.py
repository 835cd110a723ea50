"""Times bundle_adjuster from the end of its input file until it reaches a cost.

    large_scene.py PROGRAM FILE COST [FLAG...]

Unlike the program's own figures, this counts the building of the problem. The file goes through a
pipe, whose closing starts the clock.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from example_programs import PROGRESS_LINE


def main(program: str, file: str, cost: str, *flags: str) -> None:
    command = [program, "--input=/dev/stdin", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        with Path(file).open("rb") as source, process.stdin:
            shutil.copyfileobj(source, process.stdin)
        start = time.perf_counter()
        reached = []
        for line in map(bytes.decode, process.stdout):
            print(line, end="")
            progress = PROGRESS_LINE.match(line)
            if progress and float(progress[1]) <= float(cost):
                reached.append((time.perf_counter() - start, float(progress[2])))
    if not reached:
        sys.exit("The cost was not reached.")
    print("Reached the cost after {:.3f} s, of which {:.3f} s were in Solve.".format(*reached[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
