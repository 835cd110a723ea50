"""Hands over to the `piazzi` command, which is installed within the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    folder = Path(__file__).parent / "bin"
    os.environ["LD_ORIGIN_PATH"] = str(folder)  # For the loader, in a root without /proc.
    os.execv(folder / "piazzi", ["piazzi", *sys.argv[1:]])


if __name__ == "__main__":
    main()
