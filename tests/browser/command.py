"""Runs a command that starts a Jupyter server, and finds the address as a person would."""

import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager


@contextmanager
def launched(command, folder, home, env=os.environ):
    """Run ``command`` in ``folder``, with Jupyter's files under ``home``; yield the printed URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    news = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    news.mkdir(parents=True, exist_ok=True)
    (news / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    env = {
        **{name: value for name, value in env.items() if name != "JUPYTER_TOKEN"},
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
    }
    options = ["--no-browser", "--port", str(port), "--LabApp.extension_manager=readonly"]
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, *options], cwd=folder, env=env, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while not (url := re.search(r"http://127\.0\.0\.1:\S+token=\w+(?=\s)", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield url[0]
    finally:
        server.terminate()
        server.wait(60)
