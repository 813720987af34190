"""Install outside the checkout, with no Node on the path, and do the main job in a browser.

    python -m tests.install.run [--git] [REQUIREMENT ...]

It installs a wheel built from the working tree, or with --git the last commit. Requirements such as
jupyterlab==4.2.0 choose the versions to try.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.browser.command import launched
from tests.browser.lab import launch_chromium

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_MS = 120_000
EDGES = "src,dst\nann,bob\ncat,bob\ndan,bob\nbob,ann\n"


def package(home, from_git):
    """Return what to give pip. The wheel is built by way of the sdist, so that is tried too."""
    if from_git:
        return f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "build", "-q", "--outdir", home, ROOT], check=True)
    return next(home.glob("*.whl"))


def new_environment(home):
    """Return the folder of its programs, and variables under which only they and git are found."""
    venv.create(home / "env", with_pip=True)
    programs = home / "env" / ("Scripts" if os.name == "nt" else "bin")
    git = Path(shutil.which("git"))
    (programs / git.name).symlink_to(git)
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "JUPYTER"))}
    return programs, {**kept, "PATH": str(programs)}


def main_job(page):
    """See a file's sample, follow a cell across the panes, meet the int32 error and fix it."""
    dense, sparse, findings = (
        page.get_by_role("region", name=name, exact=True)
        for name in ("Dense", "Sparse", "Findings")
    )
    expect(page.locator(".wb-controls")).to_contain_text("4 nodes, 4 edges")
    dense.locator(".wb-cell", has_text="cat").hover()
    expect(sparse.locator(".wb-lit").first).to_have_text("cat")

    page.get_by_label("Like").select_option(label="DGL")
    page.get_by_label("Seed ids").select_option(label="int64")
    page.get_by_label("Graph ids").select_option(label="int32")
    expect(findings).to_contain_text("id-dtype-mismatch")
    page.get_by_role("button", name="Make the graph int64").click()
    expect(page.get_by_label("Graph ids")).to_have_value("int64")
    expect(findings).not_to_contain_text("id-dtype-mismatch")


def open_from_the_file_browser(page):
    page.locator(".jp-DirListing-item", has_text="edges.csv").click(button="right")
    with page.context.expect_page() as tab:
        page.locator(".lm-Menu-item", has_text="Open in Workbench").click()
    return tab.value


def try_install(home, from_git, requirements):
    programs, env = new_environment(home)
    (folder := home / "work").mkdir()
    (folder / "edges.csv").write_text(EDGES)
    run = partial(subprocess.run, cwd=folder, env=env, check=True)
    run([programs / "pip", "install", "-q", package(home, from_git), "notebook", *requirements])
    run([programs / "workbench", "doctor"])
    run([programs / "workbench", "lessons", "course"])
    assert sorted(os.listdir(folder / "course")) == sorted(
        path.name for path in (ROOT / "notebooks").iterdir() if path.is_file()
    )

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        context = browser.new_context(viewport={"width": 1280, "height": 1000})
        context.set_default_timeout(PATIENCE_MS)
        with launched([programs / "workbench", "edges.csv"], folder, home, env) as url:
            (page := context.new_page()).goto(url)
            main_job(page)
        print("The main job works in JupyterLab.", flush=True)
        with launched([programs / "jupyter-notebook", "--allow-root"], folder, home, env) as url:
            (page := context.new_page()).goto(url)
            main_job(open_from_the_file_browser(page))
        print("The main job works in Notebook 7.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--git", action="store_true", help="install from the checkout's git URL")
    parser.add_argument("requirements", nargs="*", help="more arguments for pip install")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="workbench-install-") as temporary:
        try_install(Path(temporary), options.git, options.requirements)
