"""Keep the sampler in a process of its own, where a segfault or a hang is only an answer.

The process is a plain ``python -c``, not one of ``multiprocessing``'s: those run the caller's
script again on Windows and macOS, and cannot find a function defined in a notebook.
"""

import marshal
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from queue import Empty, SimpleQueue
from threading import Thread
from types import CodeType
from typing import IO, Any, NamedTuple

import cloudpickle
import psutil

from workbench.checks.sampler import worker
from workbench.checks.sampler.worker import Job, Raised, Rejected, blamed_line
from workbench.findings import Fix, SourceLine, WorkbenchError, refusal

LOADING_SECONDS = 300
"""For starting Python and importing what the sampler needs, which may be all of torch."""

FIRST_CALL_FACTOR = 3
"""A process's first job may import or compile, so its time limit is this many times longer."""

_BOOT = f"""\
import sys
sys.path[:], sys.argv[1:] = sys.argv[1:], []
from {worker.__name__} import serve
serve()"""


class Died(NamedTuple):
    """The process ended, or was ended for passing the time limit."""

    how: str
    hung: bool
    source: SourceLine | None
    last_words: str


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file names in code, which cloudpickle blanks, so that a crash has a place."""

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


class SamplerProcess:
    """Runs jobs, and starts again after a death."""

    def __init__(self, make_sampler: Callable[..., Any]) -> None:
        self._make_sampler = make_sampler
        self._by_value = {  # importing a module that is still running would run the check again
            name
            for name, module in list(sys.modules.items())
            if name == getattr(make_sampler, "__module__", None)
            and getattr(getattr(module, "__spec__", None), "_initializing", False)
        }
        self._child: _Child | None = None
        self.is_warm = False
        self.starts = 0

    def run(self, job: Job) -> Iterator[Any]:
        """Yield the answer to each call. ``Raised``, ``Rejected`` or ``Died`` is the last."""
        child = self._child = self._child or self._start()
        if not self.is_warm:
            job, self.is_warm = job._replace(timeout=job.timeout * FIRST_CALL_FACTOR), True
        child.send(job)
        for _ in range(job.case.num_calls):
            answer = child.receive(job.timeout)
            if isinstance(answer, Died):
                self.close()
            yield answer
            if isinstance(answer, Raised | Rejected | Died):
                return

    def close(self) -> None:
        if self._child:
            self._child.end()
        self._child, self.is_warm = None, False

    def pickled(self) -> bytes:
        """Return the sampler, with the code of every module that another process cannot import."""
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in self._by_value - already]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(buffer := BytesIO()).dump(self._make_sampler)
            return buffer.getvalue()
        except Exception as error:
            raise _cannot_send(f"{type(error).__name__}: {error}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def _start(self) -> "_Child":
        while True:
            pickled = self.pickled()
            child = self._child = _Child()
            self.starts += 1
            child.send(pickled)
            if (answer := child.receive(LOADING_SECONDS)) is None:
                return child
            self.close()
            if isinstance(answer, Died):
                raise _cannot_send(f"The process {answer.how}. {answer.last_words}")
            if answer.missing_module not in sys.modules.keys() - self._by_value:
                raise _cannot_send(f"{answer.kind}: {answer.text}")
            self._by_value.add(answer.missing_module)  # such as a test file that pytest loaded


class _Child:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by end)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={"OMP_WAIT_POLICY": "passive", **os.environ},  # idle threads must not starve ours
        )
        assert self._process.stdin
        self._jobs = self._process.stdin
        self._answers: SimpleQueue[Any] = SimpleQueue()
        Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(stream))
        self._answers.put(EOFError)

    def send(self, message: object) -> None:
        with suppress(OSError):  # receive tells of a death
            pickle.dump(message, self._jobs)
            self._jobs.flush()

    def receive(self, timeout: float) -> Any:
        """Return the next answer. The worker enforces ``timeout``; this is for when it cannot."""
        deadline, ended = time.monotonic() + 2 * timeout + 30, False
        while time.monotonic() < deadline:
            try:
                if (answer := self._answers.get(timeout=0.5)) is not EOFError:
                    return answer
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(timeout)
                break
            except Empty:
                if ended:  # a process that the sampler forked holds the pipe open
                    break
                ended = self._process.poll() is not None
        return self._describe_crash(timeout)

    def _describe_crash(self, timeout: float) -> Died:
        self._log.seek(max(self._log.seek(0, 2) - 20_000, 0))
        log = self._log.read().decode(errors="replace")
        words, *dumps = re.split(r"(?m)(Timeout \(.*\)!|(?:Fatal Python|Windows fatal).*)$", log)
        code = self._process.poll()
        if hung := code is None or any(dump.startswith("Timeout (") for dump in dumps):
            how = f"gave no answer in {timeout:g} seconds"
        elif code is not None and -code in signal.valid_signals():
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        else:
            how = f"exited with code {code}"
        frames = re.findall(
            r'File "(.*)", line (\d+) in', dumps[-1].split("hread 0x")[-1] if dumps else ""
        )
        stack = [SourceLine(file, int(line)) for file, line in reversed(frames)]
        stack = [line for line in stack if line.file not in ("<string>", worker.__file__)]
        return Died(how, hung, blamed_line(stack), " ".join(words.strip().splitlines()[-2:]))

    def end(self) -> None:
        if self._process.poll() is None:
            with suppress(psutil.Error):
                for descendant in psutil.Process(self._process.pid).children(recursive=True):
                    descendant.kill()
            self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._jobs.close()
        self._log.close()


def _cannot_send(reason: str) -> WorkbenchError:
    return refusal(
        "invalid-argument",
        "make_sampler cannot be loaded in the process that runs it.",
        cause=reason,
        fixes=[Fix("Create locks, open files and handles to compiled code inside make_sampler")],
        argument="make_sampler",
    )
