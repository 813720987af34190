"""A real JupyterLab on loopback, and a Chromium to drive it."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat

QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def launch_chromium(playwright):
    """Start the Chromium on PATH, or else Playwright's own."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    return playwright.chromium.launch(executable_path=path, args=QUIET_CHROMIUM)


@dataclass
class Lab:
    """A running server, whose file browser shows ``folder``."""

    folder: Path
    port: int
    token: str

    def url(self, path):
        return f"http://127.0.0.1:{self.port}/{path}{'&' if '?' in path else '?'}token={self.token}"

    def open(self, page, *cells, app="lab", dark=False):
        """Open a new notebook of code cells in JupyterLab or Notebook, and run them all."""
        name = f"{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)
        page.goto(self.url(f"lab/tree/{name}?reset" if app == "lab" else f"notebooks/{name}"))
        run_all(page, dark=dark)
        return self.folder / name

    def stop_kernels(self):
        with urllib.request.urlopen(self.url("api/sessions")) as response:
            sessions = json.load(response)
        for session in sessions:
            url = self.url(f"api/sessions/{session['id']}")
            urllib.request.urlopen(urllib.request.Request(url, method="DELETE")).close()


def command(page, name, **arguments):
    """Run one of JupyterLab's commands."""
    script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
    page.evaluate(script, [name, arguments])


def run_all(page, *, dark=False):
    """Wait for the open notebook's kernel, give the notebook the whole width, and run it."""
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
    page.wait_for_function(f"{session}?.kernel?.status === 'idle'")
    page.evaluate("jupyterapp.shell.collapseLeft?.()")
    theme = f"JupyterLab {'Dark' if dark else 'Light'}"
    if page.get_attribute("body", "data-jp-theme-name") != theme:
        command(page, "apputils:change-theme", theme=theme)
        page.wait_for_selector(f"body[data-jp-theme-name='{theme}']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    command(page, "notebook:run-all-cells")


@contextmanager
def serve(home, python=sys.executable):
    """Run JupyterLab with its files, settings and log all under ``home``."""
    folder = home / "files"
    folder.mkdir(parents=True, exist_ok=True)
    for plugin, values in SETTINGS.items():
        path = home / f"settings/@jupyterlab/{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        lab = Lab(folder, probe.getsockname()[1], secrets.token_hex(16))
    env = {
        **os.environ,
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "JUPYTER_TOKEN": lab.token,
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={lab.port}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--JupyterNotebookApp.expose_app_in_browser=True",
    ]
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [python, "-m", "jupyterlab", *options],
            cwd=folder,
            env=env,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield lab
    finally:
        server.terminate()
        server.wait(60)
