"""The screen in a real JupyterLab: a change on a huge graph, and memory over 200 runs of its cell.

python -m benchmarks.screen [repaint] [memory]
"""

import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks import workload
from tests.browser.lab import Lab, command, launch_chromium, serve

CHANGES, RUNS = 40, 200

# From the click until the frame after the panes were replaced.
TIME_ONE_CHANGE = """bench => new Promise(done => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  }).observe(bench.querySelector(".wb-root"), { childList: true });
  [...bench.querySelectorAll("button")].find(b => b.textContent === "Resample").click();
})"""


def repaint(lab: Lab, page: Page) -> None:
    workload.stored_graph()
    sizes: list[int] = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: sizes.append(len(f))))
    settings = f"seeds=range(32), fanouts={workload.HOP_FANOUTS}"
    hub = "wb.Graph.from_edges(np.arange(10**6) + 1, np.zeros(10**6, int))"
    lab.open(
        page,
        "import numpy as np, workbench as wb",
        f"wb.Workbench(wb.example('power_law', num_edges=50_000), {settings})",
        f"wb.Workbench({str(workload.store_path(1.0))!r}, {settings})",
        f"wb.Workbench({hub}, seeds=[0], fanouts=[-1, 5])",
    )
    page.locator(".wb-grid").nth(2).wait_for()
    times: list[list[float]] = [[], [], []]
    sizes.clear()
    for _ in range(CHANGES):
        for number, taken in enumerate(times):
            taken.append(page.locator(".wb-bench").nth(number).evaluate(TIME_ONE_CHANGE))
    small, large, with_hub = map(statistics.median, times)
    print(f"Change to repaint, median of {CHANGES}, {settings}")
    print(f"  1,000 nodes {small:.0f} ms, 120M edges {large:.0f} ms: {large / small:.2f} times")
    print(f"  a million-edge hub drawn whole: {with_hub:.0f} ms")
    print(f"  largest update: {max(sizes) / 1000:.0f} KB")


def memory(lab: Lab, page: Page) -> None:
    census = (
        "gc.collect(); resident.append(psutil.Process().memory_info().rss / 2**20)\n"
        "print([round(resident[n]) for n in (9, 49, 99, 149, 199) if n < len(resident)])"
    )
    lab.open(
        page,
        "import gc, psutil, workbench as wb; resident = globals().get('resident', [])",
        "wb.Workbench(wb.example('power_law', num_nodes=10_000))",
        census,
    )
    for _ in range(RUNS - 1):
        command(page, "notebook:run-all-cells")
    resident = page.locator(".jp-OutputArea").last.inner_text().strip()
    print(f"Kernel MiB after 10, 50, 100, 150 and 200 runs, 100,000 edges each: {resident}")


def main(names: list[str]) -> None:
    parts = {"repaint": repaint, "memory": memory}
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as lab, sync_playwright() as p:
        browser = launch_chromium(p)
        for name in names or parts:
            page = browser.new_page(viewport={"width": 1280, "height": 3000})
            page.set_default_timeout(300_000)
            parts[name](lab, page)
            page.close()


if __name__ == "__main__":
    main(sys.argv[1:])
