"""Raise an error in the real framework, explain it, apply each fix and run the result.

With WORKBENCH_RECORD=1, the tracebacks are also saved for the tests that need no framework.
"""

import os
import re
import runpy
import traceback
from pathlib import Path

import pytest

import workbench as wb
from tests.errors.case import applied
from tests.errors.cases import CASES

RECORDED = Path(__file__).parents[1] / "errors/recorded"


def cases_for(environment):
    return [name for name, case in CASES.items() if case.environment == environment]


def run(script, path):
    path.write_text(script)
    return runpy.run_path(str(path))


def raised(script, path):
    with pytest.raises(Exception) as caught:
        run(script, path)
    entry = caught.tb
    while entry.tb_frame.f_code.co_filename != str(path):
        entry = entry.tb_next
    return caught.value.with_traceback(entry)


def prove(name, folder):
    case, path = CASES[name], folder / "train.py"
    error = raised(case.script, path)
    text = "".join(traceback.format_exception(error))
    if os.environ.get("WORKBENCH_RECORD"):
        (RECORDED / f"{name}.txt").write_text(_portable(text, folder))
    live, pasted = wb.explain(error), wb.explain(text, script=path)
    assert live.codes == pasted.codes == ({case.code} if case.code else set()), text
    assert len(live) == len(pasted) == bool(case.code)
    if not case.code:
        return
    assert case.names in live[0].message
    assert case.fix in live[0].fixes[0].code
    fixes = [(live[0], fix) for fix in live[0].fixes] + [(pasted[0], pasted[0].fixes[0])]
    scripts = {applied(case.script, *pair) for pair in fixes} - {None}
    assert scripts or "assert" not in case.script, live
    for number, script in enumerate(scripts):
        print(script)
        run(script, folder / f"fixed_{number}.py")


def _portable(text, folder):
    """Drop this machine's paths, C++ stacks and torch's list of every back end."""
    text = re.sub(r"(?m)^(  \[bt\]|\w+: (registered|fallthrough)).*\n", "", text)
    text = re.sub(
        r"/[^\s\"]*/(site-packages|work)/(?=\w+/)", r"/env/\1/", text.replace(str(folder), "/job")
    )
    text = re.sub(r"/[^\s\"]*/(lib/python3|torch_geometric\.)", r"/env/\1", text)
    return re.sub(r"( backend\.) This could be.*", r"\1", text).rstrip() + "\n"
