"""What a workbench starts from: a graph, and whatever settings come with it."""

from os import PathLike
from typing import Any

from workbench.registry import convention_of
from workbench.sampling import Sample
from workbench.sampling.sample_file import is_sample_file, load_sample
from workbench.views.bench import saving
from workbench.views.bench.settings import settings_of
from workbench.views.bench.source import Start, full_path, open_source, source_of


def start_from(given: Any) -> Start:
    """Take a graph in any form, a sample, a counterexample, or a saved sample or settings."""
    if isinstance(given, Start):
        return given
    if isinstance(given, str | PathLike):
        if saving.is_settings_file(path := full_path(given)):
            return saving.restore(path, None)
        if is_sample_file(path):
            given = load_sample(path)
    if isinstance(given, Sample):
        return Start(source_of(given), settings_of(given), shown=given)
    if all(hasattr(given, name) for name in ("graph", "seeds", "fanouts")):
        shown = getattr(given, "sample", None)
        own = {name: getattr(given, name, None) for name in ("seeds", "fanouts", "like")}
        settings = own if shown is None else settings_of(shown) | own
        return Start(open_source(given.graph), settings, shown=shown)
    like = convention_of(given)
    return Start(open_source(given), {"like": like} if like else {})
