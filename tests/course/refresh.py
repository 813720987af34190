"""Run the lessons and save them with fresh pictures: ``python -m tests.course.refresh [N ...]``."""

import base64
import io
import sys
import tempfile

import nbformat
from nbclient import NotebookClient
from PIL import Image

from workbench.course import NOTEBOOKS
from workbench.views.widgets import OWN_OUTPUT

LESSONS = sorted(NOTEBOOKS.glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def execute(notebook):
    """Run a notebook in a new kernel and an empty folder. A cell that raises fails the run."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=600,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
        )
        return client.execute(cwd=folder)


def for_readers(notebook):
    """Keep what a reader with no kernel can see, and nothing about this machine or this run."""
    notebook.metadata.language_info = {"name": "python"}
    for cell in tagged(notebook, "depends-on-machine"):
        cell.outputs = []
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            data.pop(WIDGET, None)
            data.pop(OWN_OUTPUT, None)
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
    return notebook


def with_palette(png):
    image = Image.open(io.BytesIO(base64.b64decode(png)))
    if image.mode != "P":
        image = image.convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE, dither=0)
    image.save(buffer := io.BytesIO(), format="png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


if __name__ == "__main__":
    for number in map(int, sys.argv[1:] or range(1, len(LESSONS) + 1)):
        path = LESSONS[number - 1]
        nbformat.write(for_readers(execute(nbformat.read(path, as_version=4))), path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB", flush=True)
