"""The IPython extension: ``%load_ext workbench``."""

import warnings
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

import workbench as wb


def load_ipython_extension(shell: Any) -> None:
    """Explain known errors under their tracebacks, and add the ``%workbench`` magic.

    IPython calls this for ``%load_ext workbench``.
    """
    unload_ipython_extension(shell)
    shell.events.register("post_run_cell", _explain_cell)

    def workbench(line: str) -> None:
        """Open the workbench: ``%workbench``, or ``%workbench graph`` for any expression."""
        try:
            source = shell.ev(line.strip()) if line.strip() else None
        except (NameError, SyntaxError) as error:
            message = f"%workbench takes a graph or a quoted path, but got {line!r}: {error}"
            raise UsageError(message) from None
        display(wb.Workbench(source))  # type: ignore[no-untyped-call]

    shell.register_magic_function(workbench)


def unload_ipython_extension(shell: Any) -> None:
    """Undo ``load_ipython_extension``. IPython calls this for ``%unload_ext workbench``."""
    if _explain_cell in shell.events.callbacks["post_run_cell"]:
        shell.events.unregister("post_run_cell", _explain_cell)
    shell.magics_manager.magics["line"].pop("workbench", None)


def _explain_cell(result: Any) -> None:
    """Runs once the traceback is shown, so it leaves that and other exception hooks alone."""
    error = getattr(result, "error_in_exec", None)
    if not isinstance(error, Exception) or isinstance(error, wb.WorkbenchError):
        return  # the workbench's own errors are their explanation
    try:
        report = wb.explain(error)
    except Exception as failure:  # a second traceback would bury the user's own
        warnings.warn(f"The workbench could not read this error: {failure!r}", stacklevel=1)
    else:
        if len(report):
            display(report)  # type: ignore[no-untyped-call]
