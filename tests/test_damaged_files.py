"""A damaged file of ours gives what it gave before, or our own error.

Settings are text that people may edit, and a store's manifest may be written again with a good
checksum. Those may then describe something else, but no error other than ours comes of them.
"""

import io
import json
import os
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.graph.test_store import BUYS, VERSION_1, contents, shop
from tests.test_round_trips import contents as sample_contents
from workbench.engine.sample_file import MANIFEST, is_sample_file
from workbench.graph.store import HEADER, MAGIC

SCALE = int(os.environ.get("WORKBENCH_MUTATIONS", "1"))
"""A factor on the number of mutations, for a longer search."""

SHOP = wb.example("shop")
NESTED = "[nested]"
JUNK = [None, True, -1, 0, 2**70, 0.5, "", "x", [], [[]], [7], ["x", 1], {}, {"x": 1}, NESTED]


def damaged_bytes(whole, count):
    """Yield the bytes with one bit flipped, and now and then with a run zeroed, lost or doubled."""
    rng = np.random.default_rng(0)
    for _ in range(count * SCALE):
        start = int(rng.integers(len(whole)))
        stop, kind = start + int(rng.integers(1, 40)), rng.integers(10)
        run = whole[start:stop]
        flipped = bytes([run[0] ^ 1 << int(rng.integers(8))]) + run[1:]
        instead = [bytes(len(run)), b"", run * 2][kind] if kind < 3 else flipped
        yield whole[:start] + instead + whole[stop:]


def damaged_json(text, count):
    """Yield the text with one value dropped, or replaced by junk or by a deep nest."""

    def places(value):
        keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
        for key in keys:
            yield value, key
            yield from places(value[key])

    rng = np.random.default_rng(0)
    for _ in range(count * SCALE):
        found = [*places(parsed := json.loads(text))]
        (holder, key), pick = found[rng.integers(len(found))], rng.integers(len(JUNK) + 2)
        if pick < len(JUNK):
            holder[key] = JUNK[pick]
        else:
            del holder[key]
        depth = rng.choice([400, 900, 100_000])
        yield json.dumps(parsed).replace(f'"{NESTED}"', "[" * depth + "]" * depth).encode()


def files(contents, folder):
    """Each gets a new name, since a store may still be mapped."""
    for number, data in enumerate(contents):
        (path := folder / f"damaged-{number}").write_bytes(data)
        yield path


def outcome(use, *arguments):
    """Return the result, or None for our error."""
    with suppress(wb.WorkbenchError):
        return use(*arguments)


# Stores


def drawn(graph, **options):
    sample = wb.sample(graph, {"user": [0, 1, 2], "item": [0, 1]}, [2], **options)
    return [ids.tolist() for rows in sample.batch.hops[0].values() for ids in vars(rows).values()]


def saved_again(graph, folder):
    graph.save(folder / "copy")
    return contents(wb.load(folder / "copy"))


OF_EDGES = {
    "edges": lambda g: [ends.tolist() for ends in g.edges(edge_type=BUYS)],
    "neighbors": lambda g: g.neighbors(1, edge_type=BUYS).tolist(),
    "degrees": lambda g: g.degrees(direction="out", edge_type=BUYS).tolist(),
    "numpy": partial(drawn, backend="numpy"),
    "numba": partial(drawn, backend="numba", direction="out"),
    "negatives": lambda g: wb.sample_negatives(g, [0, 2], 3, edge_type=BUYS).ids.tolist(),
}
OF_THE_REST = {
    "weights": lambda g: g.to_scipy(edge_type=BUYS).toarray().tolist(),
    "times": lambda g: next(g.edge_batches(3, edge_type=BUYS)).times.tolist(),
    "features": lambda g: next(g.node_batches(2, node_type="item")).float_attrs.tolist(),
    "names": lambda g: g.ids_of(["007", "Zoë"], node_type="user").tolist(),
    "networkx": lambda g: repr([*g.to_networkx().edges(data=True)]),
    "everything": contents,
}


@pytest.fixture
def store(tmp_path):
    shop().save(tmp_path / "shop.wbg")
    return tmp_path / "shop.wbg"


def flips_in_arrays(whole, step):
    """Yield the store with one bit flipped, for every ``step``-th byte of its arrays."""
    places = []

    def note(entry):
        places.extend(range(entry["offset"], entry["offset"] + entry["bytes"]))

    text = whole[HEADER.unpack_from(whole)[1] :]
    json.loads(text, object_hook=lambda found: note(found) if "offset" in found else found)
    for at in places[::step]:
        yield whole[:at] + bytes([whole[at] ^ 1 << at % 7]) + whole[at + 1 :]


def assert_same_or_refused(paths, whole, uses):
    """Each use gets a graph of its own, so that no other has verified anything for it."""
    for name, use in uses.items():
        right = use(wb.load(whole))
        seen = [outcome(lambda path, use=use: use(wb.load(path)), path) for path in paths]
        assert [result for result in seen if result not in (None, right)] == [], name
        assert None in seen, name


def test_no_flipped_bit_in_an_array_reaches_a_result(store, tmp_path):
    paths = [*files(flips_in_arrays(store.read_bytes(), 3), tmp_path)]
    copied = {"copy": partial(saved_again, folder=tmp_path)}
    assert_same_or_refused(paths, store, OF_EDGES | OF_THE_REST | copied)
    assert {outcome(partial(wb.load, verify=True), path) for path in paths} == {None}


def test_without_checksums_no_flipped_bit_changes_an_edge(tmp_path):
    paths = [*files(flips_in_arrays(VERSION_1.read_bytes(), 3), tmp_path)]
    assert_same_or_refused(paths, VERSION_1, OF_EDGES)


def test_a_store_damaged_anywhere(store, tmp_path):
    paths = [*files(damaged_bytes(store.read_bytes(), 150), tmp_path)]
    assert_same_or_refused(paths, store, {"everything": contents})


def test_a_store_with_a_rewritten_manifest(store, tmp_path):
    whole = store.read_bytes()
    offset = HEADER.unpack_from(whole)[1]

    def sealed(text):
        header = HEADER.pack(MAGIC, offset, len(text), zlib.crc32(text))
        return header + whole[len(header) : offset] + text

    for path in files(map(sealed, damaged_json(whole[offset:], 200)), tmp_path):
        if graph := outcome(wb.load, path):
            for use in (OF_EDGES["numpy"], wb.Graph._repr_html_, wb.Graph.to_networkx):
                outcome(use, graph)


# Samples


def linked():
    targets = {"buys": ([0], [1])}
    return wb.sample_links(SHOP, targets, [2, 2], negatives=1, seed_times=[2], like="pyg")


def assert_same_sample_or_refused(paths, whole):
    right = sample_contents(wb.load_sample(whole))
    for path in paths:
        loaded = outcome(wb.load_sample, path)
        assert loaded is None or sample_contents(loaded) == right
        assert is_sample_file(path) or loaded is None


@pytest.mark.parametrize("old", [None, "sample-v1.npz", "walks-v2.npz"])
def test_a_sample_file_damaged_anywhere(old, tmp_path):
    linked().save(path := tmp_path / "sample.npz")
    path = Path(__file__).parent / "engine" / "data" / old if old else path
    assert_same_sample_or_refused(files(damaged_bytes(path.read_bytes(), 200), tmp_path), path)


def test_a_sample_file_with_a_rewritten_entry(tmp_path):
    linked().save(path := tmp_path / "sample.npz")
    with np.load(path) as archive:
        arrays = dict(archive)

    def rewritten(change):
        np.savez(buffer := io.BytesIO(), **arrays | change)
        return buffer.getvalue()

    texts = damaged_json(arrays[MANIFEST].tobytes(), 60)
    changes = [{MANIFEST: np.frombuffer(text, np.uint8)} for text in texts]
    changes += [{name: change(a)} for name, a in arrays.items() for change in (np.flip, np.invert)]
    assert_same_sample_or_refused(files(map(rewritten, changes), tmp_path), path)


# Settings


@pytest.mark.parametrize("damage", [damaged_bytes, damaged_json])
def test_damaged_settings(damage, tmp_path):
    SHOP.save(tmp_path / "shop.wbg")
    links = {"targets": {"buys": ([0], [1])}, "negatives": 1, "seed_times": [2]}
    wb.Workbench(tmp_path / "shop.wbg", **links).save(path := tmp_path / "work.json")
    for damaged in files(damage(path.read_bytes(), 120), tmp_path):
        if bench := outcome(wb.Workbench.restore, damaged):
            assert bench.sample or not bench.report.ok
            outcome(bench.code)
            outcome(bench.save, damaged)


def test_the_menu_of_saved_work_lists_damaged_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (bench := wb.Workbench("tiny")).save("work.json")
    for number, text in enumerate(damaged_json(Path("work.json").read_bytes(), 120)):
        Path(f"{number}.json").write_bytes(text)
    keeper = bench.widget().keeper
    keeper.toggles["Restore"].value = True
    assert len(keeper.saved.options) > 100
    bench.close()
