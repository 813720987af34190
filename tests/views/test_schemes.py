"""Every scheme on the screen, in files, in a profile and in a sweep."""

import numpy as np
import pytest

import workbench as wb
from tests.views.driving import scene, send, values

SCHEMES = ["induced", "labor", "ladies", "walks"]
KARATE = wb.example("karate")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_is_shown_compared_copied_and_saved(scheme, tmp_path):
    console = (bench := wb.Workbench("karate", seeds=[0, 33], restart=0.3)).widget()
    bench.pin()
    console.controls.scheme.label = scheme
    sample = bench.sample
    assert (
        sample.scheme == scheme
        and ["Scheme", "rows", scheme] in console.viewer.screen["comparison"]["facts"]
    )
    bench.pin(False)
    for hop in sample.hops:
        send(console, type="view", changes={"hop": hop.number, "ids_as": "global"})
        shown = scene(console)
        cells = hop.nodes.ids[: len(shown["rows"]["marks"]), : len(shown["rows"]["columns"])]
        assert values(shown["dense"]["values"]) == cells.ravel().tolist()
    bench.save(tmp_path / "work.json")
    sample.save(tmp_path / "sample.npz")
    sample.to_html(tmp_path / "sample.html")
    exec(bench.code(), scope := {"print": repr})
    loaded = wb.load_sample(tmp_path / "sample.npz", graph=KARATE)
    redrawn = wb.Workbench(loaded)
    redrawn.update()
    for again in (
        scope["sample"],
        wb.Workbench.restore(tmp_path / "work.json").sample,
        redrawn.sample,
    ):
        assert again.scheme == scheme and wb.compare(again, sample).same_edges
    assert np.array_equal(loaded.walks, sample.walks)
    assert scene(wb.Workbench(tmp_path / "sample.npz").widget())["inspector"]


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ("labor", "chance was 18%"),
        ("ladies", "chance was 18%"),
        ("walks", "chance was 5.9%"),
        ("induced", "not in the subgraph"),
    ],
)
def test_why_not_follows_the_scheme(scheme, words):
    console = (bench := wb.Workbench("karate", seeds=[33], fanouts=[3], scheme=scheme)).widget()
    left_out = min({*KARATE.neighbors(33).tolist()} - {*bench.sample.hops[0].src.tolist()})
    send(console, type="view", changes={"asked": left_out})
    assert words in scene(console)["inspector"]["answer"][0]


def test_long_walks_are_shown_a_few_steps_at_a_time():
    bench = wb.Workbench("karate", scheme="walks", length=500, restart=0.2)
    send(console := bench.widget(), type="view", changes={"hop": 250})
    table, walks = scene(console)["walks"], bench.sample.walks
    shown = [[int(step["node"]["label"]) for step in walk] for walk in table["walks"]]
    assert shown == walks[table["numbers"], table["first"] : table["first"] + 6].tolist()
    assert len(repr(console.viewer.screen)) < 60_000 and bench._repr_mimebundle_()["image/png"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_profile_and_sweep(scheme):
    settings = [[1], [1, 1]] if scheme == "walks" else [[2], [-1]]
    profile = wb.profile(KARATE, range(34), settings, scheme=scheme, batch_size=8)
    assert (
        scheme in profile.title
        and profile.table["edges"].is_monotonic_increasing
        and profile.plot()
    )
    loader = wb.Pipeline.from_seeds(range(34)).batch(8).sample(KARATE, settings[0], scheme=scheme)
    assert wb.audit_loader(loader).ok

    def model(sample):
        hop = sample.hops[0]
        return np.bincount(hop.dst, hop.src, 34)[sample.seeds]

    errors = wb.sweep(model, loader, settings).table["error"].tolist()
    assert errors[0] > 0 and (errors[1] == 0 or scheme == "walks")
