"""Hooks on a model in training. They change no value, and no copy of the model has them."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from workbench.checks.models.model import Observer


def observe_calls(module: Any, observer: Observer) -> Callable[[], None]:
    """Report each call of the module, until the function that is returned is called."""
    torch = sys.modules["torch"]

    def hook(_: Any, args: Any, kwargs: Any, output: Any) -> None:
        observer((args, kwargs), output)

    is_compiling = "torch._dynamo" in sys.modules
    handle = module.register_forward_hook(
        torch.compiler.disable(hook) if is_compiling else hook, with_kwargs=True
    )
    tables = module._forward_hooks, module._forward_hooks_with_kwargs
    for table in tables:
        _leave_out_of_copies(table, handle.id)

    def remove() -> None:
        handle.remove()
        for table in tables:
            if not table.keys() & vars(table).get("observers", set()):
                vars(table).clear()

    return remove


def _leave_out_of_copies(table: OrderedDict[int, Any], key: int) -> None:
    """``pickle`` and ``deepcopy`` both ask the instance for ``__reduce_ex__``."""
    observers = vars(table).setdefault("observers", set())
    observers.add(key)

    def reduce(_: int) -> Any:
        others = [item for item in table.items() if item[0] not in observers]
        return OrderedDict, (), None, None, iter(others)

    vars(table)["__reduce_ex__"] = reduce


def observe_gradient(output: Any, receive: Callable[[Any, Any], None]) -> bool:
    """Pass an output and its gradient on. The output is None if it was changed in place since."""
    if not getattr(output, "requires_grad", False):
        return False
    values, version = output.detach(), output._version

    def hook(gradient: Any) -> None:
        if gradient is not None:
            receive(values if values._version == version else None, gradient.detach())

    output.register_hook(hook)
    return True
