"""What a workbench starts from: a graph, and whatever settings come with it."""

from os import PathLike
from pathlib import Path
from typing import Any

from workbench.engine.conventions import convention_of
from workbench.engine.request import WALKS
from workbench.engine.sample_file import is_sample_file, load_sample
from workbench.engine.samples import Sample
from workbench.views.bench import saving
from workbench.views.bench.by_name import follow_names, names_in
from workbench.views.bench.settings import WALK_DEFAULTS, Settings, settings_of
from workbench.views.bench.source import Source, Start, open_source, source_of
from workbench.views.places import full_path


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
        if getattr(given, "scheme", None) == WALKS:
            own |= {name: getattr(given, name) for name in ("scheme", "strategy", *WALK_DEFAULTS)}
        settings = own if shown is None else settings_of(shown) | own
        return Start(open_source(given.graph), settings, shown=shown)
    like = convention_of(given)
    return Start(open_source(given), {"like": like} if like else {})


def is_saved_work(path: Path) -> bool:
    return saving.is_settings_file(path) or is_sample_file(path)


def read_again(old: Source, new: Source, settings: Settings) -> Start:
    """Keep the settings when a file is read another way. Seeds that have all left are dropped."""
    followed, notes = follow_names(new.graph, settings, names_in(old.graph, settings))
    seeds = followed["seeds"]
    if not any(seeds.values() if isinstance(seeds, dict) else [seeds == 0 or seeds]):
        return Start(new, {k: v for k, v in followed.items() if k not in ("seeds", "seed_times")})
    return Start(new, followed, tuple(notes))
