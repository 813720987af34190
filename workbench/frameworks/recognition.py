"""Recognize a framework's objects by their classes' names, without importing the framework."""

_CONVENTIONS = {
    "dgl.graphbolt": "graphbolt",
    "dgl": "dgl",
    "torch_geometric": "pyg",
    "graphlearn": "graphlearn",
}


def is_a(obj: object, package: str, *names: str) -> bool:
    """Whether the object's class, or a base, comes from ``package`` and has one of ``names``."""
    return any(
        f"{cls.__module__}.".startswith(f"{package}.") and (not names or cls.__name__ in names)
        for cls in type(obj).__mro__
    )


def convention_of(obj: object) -> str | None:
    """Return the ``like`` that a framework's graph, batch or loader implies."""
    return next((like for package, like in _CONVENTIONS.items() if is_a(obj, package)), None)
