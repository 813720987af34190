"""Run a script as ``python`` does, from its ``__main__`` module to its exit status.

``runpy`` would put back the old ``__main__`` before the script's threads and exit handlers are done
with theirs.
"""

import atexit
import builtins
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from workbench.usercode.program import PACKAGE

_ONLOOKERS = (__file__, PACKAGE + "runs" + os.sep, PACKAGE + "adapters" + os.sep)


def execute(
    argv: Sequence[str], source: bytes, recording: AbstractContextManager[object]
) -> BaseException | None:
    """Return what ended the script, unless it ran to its end."""
    file = os.path.join(os.getcwd(), argv[0])
    main = ModuleType("__main__")
    vars(main).update(
        __file__=file,
        __cached__=None,
        __loader__=SourceFileLoader("__main__", file),
        __builtins__=builtins,
        __annotations__={},
    )
    for name in {"__main__", "__mp_main__"} & sys.modules.keys():  # multiprocessing's alias
        sys.modules[name] = main
    sys.argv = [*argv]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(file))
    try:
        with recording:
            exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        return error
    return None


def show_ending(error: BaseException | None) -> int:
    """Print what python prints for a program that ends so, and return its exit status."""
    if error is None:
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        with suppress(Exception):
            print(error.code, file=sys.stderr)
        return 1
    drop_our_frames(error)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as leaving:
        return show_ending(leaving)
    except Exception:
        sys.__excepthook__(type(error), error, error.__traceback__)
    return 1


def drop_our_frames(error: BaseException | None, seen: frozenset[int] = frozenset()) -> None:
    """Leave the traceback that the error would have had with no run looking on."""
    if error is None or id(error) in seen:
        return
    kept, entry = [], error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if not code.co_filename.startswith(_ONLOOKERS):
            kept.append(entry)
        elif code.co_name == "__torch_dispatch__":  # from here on it only calls the operator
            break
        entry = entry.tb_next
    error.__traceback__ = None
    for one in reversed(kept):
        error.__traceback__ = TracebackType(
            error.__traceback__, one.tb_frame, one.tb_lasti, one.tb_lineno
        )
    for other in (error.__cause__, error.__context__):
        drop_our_frames(other, seen | {id(error)})


def finish_program() -> None:
    """Wait for the script's threads and run its exit handlers, as python would do after us."""
    with suppress(KeyboardInterrupt):
        vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def end_as(error: BaseException | None, status: int) -> int:
    """After Ctrl-C python dies by the signal, which tells a shell to leave its loop."""
    if isinstance(error, KeyboardInterrupt):
        sys.excepthook = lambda *_: None  # it has been shown
        raise KeyboardInterrupt
    return status
