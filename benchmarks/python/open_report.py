"""Measures a report's size, and the time until headless Chromium has drawn it.

python benchmarks/python/open_report.py REPORT.html... [--screenshots]
"""

import argparse
import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

# Reading a pixel waits for all that has been queued on a canvas. Then a frame is painted.
DRAWN = """() => {
  for (const canvas of document.querySelectorAll("canvas"))
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
  return new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--screenshots", action="store_true", help="saves NAME.png beside each")
    arguments = parser.parse_args()
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for report in arguments.reports:
            page = browser.new_page(offline=True, viewport={"width": 1100, "height": 900})
            begun = time.perf_counter()
            page.goto(report.resolve().as_uri())
            page.evaluate(DRAWN)
            seconds = time.perf_counter() - begun
            print(f"{report}: {report.stat().st_size / 1e6:.2f} MB, drawn after {seconds:.2f} s")
            if arguments.screenshots:
                page.screenshot(path=report.with_suffix(".png"), full_page=True)
            page.close()


if __name__ == "__main__":
    main()
