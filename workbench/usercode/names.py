"""What the names of one namespace stand for, as far as its text tells."""

import ast
from collections import defaultdict

from workbench.usercode.syntax import Function, Script, Spot


class Names:
    """An index of a script, or of a notebook's cells in the order they ran."""

    def __init__(self, scripts: list[Script]) -> None:
        self._order = {script: number for number, script in enumerate(scripts)}
        self.imports: dict[str, str] = {}
        """The full name behind each name that is imported."""
        self.functions: dict[str, Spot] = {}
        self.calls: dict[str, list[Spot]] = defaultdict(list)
        self._returns: dict[Spot | None, list[Spot]] = defaultdict(list)
        self._targets: dict[str, dict[Spot | None, list[Spot]]] = defaultdict(dict)
        for script in scripts:
            for spot in script.spots:
                self._add(spot)

    def _add(self, spot: Spot) -> None:
        node = spot.node
        if spot.is_a(ast.Import | ast.ImportFrom):
            package = f"{node.module}." if spot.is_a(ast.ImportFrom) else ""
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                self.imports[alias.asname or name] = package + name
        elif spot.is_a(Function):
            self.functions[node.name] = spot
        elif spot.is_a(ast.Call):
            self.calls[spot.called].append(spot)
        elif spot.is_a(ast.Return) and node.value:
            self._returns[spot.function].append(spot.at(node.value))
        elif spot.is_a(ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            self._targets[spot.text].setdefault(spot.function, []).append(spot)

    def returned(self, name: str) -> list[Spot]:
        """Return what the function of that name returns."""
        return self._returns[self.functions[name]] if name in self.functions else []

    def binding(self, use: Spot) -> Spot | None:
        """Return the target that last gave a name or an attribute its value."""
        by_function, function = self._targets[use.text], use.function
        for target in reversed(by_function.get(function, ())):
            if self._position(target) < self._position(use):
                return target
        if not function or is_parameter(use):
            return None
        if use.is_a(ast.Name):
            return by_function[None][-1] if None in by_function else None
        others = [targets[-1] for owner, targets in by_function.items() if owner != function]
        return others[-1] if others else None  # self.graph, set in another method

    def _position(self, spot: Spot) -> tuple[int, int, int]:
        node = spot.statement.node
        return self._order[spot.script], node.lineno, node.col_offset


def is_parameter(name: Spot) -> bool:
    arguments = ast.walk(name.function.node.args) if name.function else ()
    return any(isinstance(arg, ast.arg) and arg.arg == name.text for arg in arguments)
