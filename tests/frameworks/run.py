"""Build an environment for each real framework, or reuse it, and run that framework's tests.

    python tests/frameworks/run.py [dgl] [pyg] [mindspore] [graphlearn] [-- pytest options]

The frameworks cannot share an environment. Each takes a few minutes and 1 to 3 GB, and is kept
under WORKBENCH_ENVS (by default ~/.cache/sampling-workbench/envs). Needs micromamba.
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


WORKBENCH = [f"{ROOT}[test]"]
RECIPES = {
    "dgl": Recipe(
        ["python=3.11", "dgl=2.3.0=py311*"], [["--no-deps", "torchdata==0.7.1"], WORKBENCH]
    ),
    "pyg": Recipe(
        ["python=3.11", "pyg-lib", "pytorch=2.7.1=cpu*", "pytorch_geometric", "pytorch_sparse"],
        [WORKBENCH],
    ),
    "mindspore": Recipe(["python=3.11"], [["mindspore==2.10.0", "numpy==1.26.4"], WORKBENCH]),
    # Too old a Python for the workbench: it only records the outputs that the core tests compare.
    "graphlearn": Recipe(["python=3.8"], [["graph-learn==1.1.0", "numpy<1.24"]]),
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


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names, options = arguments[:split] or list(RECIPES), arguments[split + 1 :]
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        files = sorted(ROOT.glob(f"tests/frameworks/{name}/test_*.py"))
        python, tests = environment(name), ["-m", "pytest", "-q", *files]
        commands = [[python, *tests, *options]]
        if name == "graphlearn":  # its tests run here, and start that Python for each script
            recorder = [python, "tests/frameworks/graphlearn/record.py", "--check"]
            commands = [recorder, [sys.executable, *tests, *options]]
        env = {**os.environ, "PYTHONPATH": str(ROOT), "DGLBACKEND": "pytorch"}
        if any(subprocess.run(command, cwd=ROOT, env=env).returncode for command in commands):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
