"""Build an environment for each real framework, or reuse it, and run that framework's tests.

    python tests/frameworks/run.py [dgl] [pyg] [dgl-1.1] ... [-- pytest options]

The frameworks cannot share an environment. Each takes a few minutes and 1 to 3 GB, and is kept
under WORKBENCH_ENVS (by default ~/.cache/sampling-workbench/envs). Needs micromamba.
The other releases at the ends of the supported ranges run the tests that fit them.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("WORKBENCH_ENVS", Path.home() / ".cache/sampling-workbench/envs"))


class Recipe(NamedTuple):
    conda: list[str]
    pip: list[list[str]]


class Release(NamedTuple):
    """Another release of a framework, laid over an environment if it names a package."""

    environment: str
    package: str | None
    tests: list[str]


WORKBENCH = [f"{ROOT}[test]"]
RECIPES = {
    "dgl": Recipe(
        ["python=3.11", "dgl=2.3.0=py311*"], [["--no-deps", "torchdata==0.7.1"], WORKBENCH]
    ),
    "pyg": Recipe(
        ["python=3.11", "pyg-lib", "pytorch=2.7.1=cpu*", "pytorch_geometric", "pytorch_sparse"],
        [["pytorch-lightning==2.6.6", "relbench==1.1.0", "pytorch-frame==0.3.0"], WORKBENCH],
    ),
    # What pip alone gives: neither pyg-lib nor torch-sparse.
    "pyg-pip": Recipe(["python=3.11"], [["torch==2.13.0", "torch_geometric==2.8.1"], WORKBENCH]),
    "mindspore": Recipe(["python=3.11"], [["mindspore==2.10.0", "numpy==1.26.4"], WORKBENCH]),
    # Too old a Python for the workbench: it only records the outputs that the core tests compare.
    "graphlearn": Recipe(["python=3.8"], [["graph-learn==1.1.0", "numpy<1.24"]]),
    # Its GraphBolt is built against PyPI's torch, up to 2.2.1.
    "dgl-2.1": Recipe(
        ["python=3.11"],
        [
            [
                "dgl==2.1.0",
                "torch==2.2.1",
                "torchdata==0.7.1",
                "numpy==1.26.4",
                "pydantic",
                "pyyaml",
            ],
            WORKBENCH,
        ],
    ),
}
RELEASES = {
    "dgl-1.1": Release(
        "dgl", "dgl==1.1.3", ["releases", "audit", "drop_in", "drop_in_layers", "parity"]
    ),
    "dgl-2.1": Release(
        "dgl-2.1",
        None,
        ["releases", "graphbolt_stages", "audit_model", "drop_in", "drop_in_layers", "trace"],
    ),
    "pyg-2.4": Release("pyg", "torch_geometric==2.4.0", ["releases"]),
    "pyg-pip": Release("pyg-pip", None, ["drop_in", "drop_in_epochs", "drop_in_threads"]),
    "pyg-2.8": Release(
        "pyg",
        "torch_geometric==2.8.1",
        ["releases", "audit", "audit_data", "any_loader", "parity", "sweep", "trace"],
    ),
}


def environment(name):
    """Return the environment's Python, building it if the recipe or our dependencies changed."""
    recipe, prefix = RECIPES[name], HOME / name
    python, stamp = prefix / "bin/python", prefix / "workbench-recipe.json"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = [step for step in recipe.pip if step != WORKBENCH]
    wanted = json.dumps([recipe.conda, pinned, project["dependencies"]])
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    if not shutil.which("micromamba"):
        sys.exit("The frameworks come from conda-forge: install micromamba and run this again.")
    verb = "install" if python.exists() else "create"
    conda = ["micromamba", verb, "-yq", "-p", prefix, "-c", "conda-forge", "pip", *recipe.conda]
    subprocess.run(conda, check=True)
    for step in recipe.pip:
        subprocess.run([python, "-m", "pip", "install", "-q", *step], check=True)
    # The install proved that the workbench fits beside the framework; tests use the checkout.
    subprocess.run([python, "-m", "pip", "uninstall", "-qy", project["name"]], check=True)
    stamp.write_text(wanted)
    return python


def overlay(python, package):
    """Return a folder that holds just this package, to put first on the path."""
    folder = HOME / package.replace("==", "-")
    if not folder.exists():
        install = ["install", "-q", "--no-deps", "--target", folder, package]
        subprocess.run([python, "-m", "pip", *install], check=True)
    return folder


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names, options = arguments[:split] or list(RECIPES | RELEASES), arguments[split + 1 :]
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        base, package, topics = RELEASES.get(name, Release(name, None, ["*"]))
        folder = ROOT / "tests/frameworks" / name.partition("-")[0]
        files = sorted(file for topic in topics for file in folder.glob(f"test_{topic}.py"))
        if topics == ["*"] or "drop_in" in topics:  # its device path, on a stand-in for the GPU
            files += ROOT.glob(f"tests/gpu/test_{folder.name}.py")
        python, tests = environment(base), ["-m", "pytest", "-q", *files]
        path = [overlay(python, package), ROOT] if package else [ROOT]
        commands = [[python, *tests, *options]]
        if name == "pyg-pip":  # whole jobs, on stand-ins for CuPy and for torch's CUDA
            on_device = ["tests/gpu", "-k", "not without_a_gpu and not agree", *options]
            commands.append([python, "-m", "tests.gpu.host_cuda", "-m", "pytest", "-q", *on_device])
        if name == "graphlearn":  # its tests run here, and start that Python for each script
            recorder = [python, "tests/frameworks/graphlearn/record.py", "--check"]
            commands = [recorder, [sys.executable, *tests, *options]]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path)), "DGLBACKEND": "pytorch"}
        if any(subprocess.run(command, cwd=ROOT, env=env).returncode for command in commands):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
