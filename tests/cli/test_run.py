"""``workbench run``, held to what ``python`` does with the same script."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import workbench as wb
from workbench.cli import main

RUN = ("-m", "workbench", "run")
LOOP = """
import workbench as wb
for batch in wb.Pipeline.from_seeds(range(6)).batch(3).sample(wb.example(), [2]):
    pass
"""
FAULTY = """
import warnings
import workbench as wb
from workbench.findings import Report, finding
from workbench.runs.run import Run

def see(run, *args, see=Run.see, **options):
    run.add(Report([finding("misaligned-data", "Row <b>1</b> is wrong.", severity="error")]))
    return see(run, *args, **options)

Run.see = see
warnings.simplefilter("error")
loader = wb.Pipeline.from_seeds(range(6)).batch(3).sample(wb.example(), [2])
try:
    for batch in loader:
        print("step")
except Exception:
    print("swallowed")
print("done")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(wb.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    Path("job").mkdir()


def python(*arguments, script=None):
    if script is not None:
        Path("job/train.py").write_text(dedent(script))
    command = [sys.executable, *arguments]
    return subprocess.run(command, input="typed", capture_output=True, text=True, timeout=100)


def saved():
    return json.loads(Path("report.json").read_text())


def codes():
    return {found["code"]: found["severity"] for found in saved()["findings"]}


SCRIPTS = {
    "its surroundings": """
        import atexit, multiprocessing, os, pickle, sys, threading, time

        class Own:
            pass

        def child(own):
            print(__name__, type(own).__name__, flush=True)

        if __name__ == "__main__":
            print(sys.argv, sys.path, __file__, __spec__, sorted(globals()), input(), flush=True)
            print(sys.stdout.errors, {"torch", "dgl"} & sys.modules.keys(), file=sys.stderr)
            process = multiprocessing.get_context("spawn").Process(target=child, args=[Own()])
            process.start()
            process.join()
            atexit.register(lambda: print("at exit", len(pickle.dumps(Own()))))
            threading.Thread(target=lambda: (time.sleep(0.1), print("a thread"))).start()
            os.chdir("job")
        """,
    "a forked child": """
        import os, sys
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            sys.exit(None)
        sys.exit(4)
        """,
    "a status": "import sys; print('closing'); sys.stdout.close(); sys.exit(3)",
    "a message": "raise SystemExit('no data')",
    "a syntax error": "print('never')\ndef",
    "an error with a cause": """
        try:
            {}["key"]
        except KeyError as error:
            raise ValueError("bad") from error
        """,
    "ctrl-c": """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(signal.SIGINT)
        """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_does_what_python_does_and_then_reports_once(name):
    argv = ["job/train.py", "--", "--help", "--json", "own.json", "--h"]
    plain = python(*argv, script=SCRIPTS[name])
    ours = python(*RUN, "--json", "report.json", *argv)
    before, report = ours.stdout.split("\nworkbench: ")
    assert (ours.returncode, before, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert (ours.returncode == -signal.SIGINT) == (name == "ctrl-c")
    assert "Checked: 0 batches" in report and saved()["coverage"] == {"edges": "unchecked"}
    assert sorted(os.listdir()) == ["job", "report.json"]


def test_a_crash_is_explained_beside_what_was_checked():
    ours = python(*RUN, "--json", "report.json", "job/train.py", script=LOOP + "1 / 0")
    (found,) = saved()["findings"]
    assert ours.returncode == 1 and found["evidence"]["source"][1:] == [5, "1 / 0"]
    assert saved()["coverage"] == {"edges": "checked"} and saved()["checked"][0] == "2 batches"


def test_an_error_is_told_in_one_line_and_the_job_goes_on():
    ours = python(*RUN, "--html", "report.html", "job/train.py", script=FAULTY)
    assert ours.returncode == 1 and ours.stdout.startswith("step\nstep\ndone\n")
    assert ours.stderr == "workbench: error misaligned-data. The report follows at the end.\n"
    assert "Row &lt;b&gt;1&lt;/b&gt; is wrong." in Path("report.html").read_text()

    options = ["--ignore", "misaligned-data", "--ignore", "duplicate-seeds", "--stop"]
    ours = python(*RUN, *options, "--html", "report.html", "--json", "report.json", "job/train.py")
    assert (ours.returncode, ours.stderr, codes()) == (0, "", {"misaligned-data": "note"})


def test_stop_gets_past_except_exception():
    Path("report.json").write_text('{"coverage": {}, "findings": []}')
    ours = python(*RUN, "--stop", "--json", "report.json", "job/train.py", script=FAULTY)
    assert ours.returncode == 1 and ours.stdout.startswith("\nworkbench: 1 error")
    assert "Traceback" not in ours.stderr and "the rest of the job" in saved()["unchecked"]


def test_a_fault_of_ours_does_not_end_the_job():
    script = "from workbench.runs.run import Run\n"
    script += "".join(f"Run.{name} = None{LOOP}" for name in ("see", "end", "begin"))
    ours = python(*RUN, "--json", "report.json", "job/train.py", script=script)
    assert (ours.returncode, ours.stderr) == (0, "")
    assert saved()["unchecked"]["some of the job"] == "the workbench failed"
    assert codes()["unsupported-loader"] == "note"


def test_a_copy_that_the_script_starts_as_lightning_does_is_recorded():
    script = """
import os, subprocess, sys
os.environ["WORLD_SIZE"] = "3"
if "LOCAL_RANK" not in os.environ:
    command = [sys.executable, os.path.abspath(sys.argv[0])]
    copy = subprocess.Popen(command, env=os.environ | {"LOCAL_RANK": "1"})
"""
    ours = python(*RUN, "--json", "report.json", "job/train.py", script=script + LOOP)
    assert ours.returncode == 0 and ours.stdout.count("workbench: ") == 1
    assert (
        saved()["checked"][0] == "4 batches of ranks 0 and 1" and "rank 2" in saved()["unchecked"]
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "Name the script"),
        ("missing.py", "missing.py: No such file"),
        ("--json nowhere/report.json train.py", "there is no folder"),
        ("--json train.py train.py", "a file of their own"),
        ("--json same --html same train.py", "a file of their own"),
        ("--json config.json train.py", "not a JSON report"),
        ("--html config.json train.py", "not an HTML report"),
        ("--html job train.py", "it is a folder"),
        ("--ignore misaligned train.py", "no finding's code"),
    ],
)
def test_bad_input_is_refused_before_the_job_starts(arguments, said, capsys):
    Path("train.py").write_text("raise SystemExit(7)")
    Path("config.json").write_text('{"rate": 0.1}')
    assert main(["run", *arguments.split()]) == 2
    assert said in capsys.readouterr().err
    assert sorted(os.listdir()) == ["config.json", "job", "train.py"]
