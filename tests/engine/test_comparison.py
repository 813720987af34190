import workbench as wb
from tests.support import refused

KARATE = wb.example("karate")


def layers(comparison):
    return [table.ravel().tolist() for table in comparison.neighbors_per_seed]


def test_moving_a_list_from_dgl_to_pyg_changes_the_computation_even_reversed():
    dgl = wb.sample(KARATE, [0], [2, 10], like="dgl")
    moved, turned = (
        wb.compare(dgl, wb.sample(KARATE, [0], f, like="pyg")) for f in ([2, 10], [10, 2])
    )
    assert layers(moved) == [[2, 10], [2, 2]]
    assert layers(turned) == [[2, 10], [10, 10]]
    assert "2 then 10" in repr(moved)
    assert "even the reversed list" in turned.verdict


def test_a_change_of_dtype_is_the_only_difference():
    comparison = wb.compare(*(wb.sample(KARATE.astype(t), [0], [3]) for t in ("int32", "int64")))
    assert comparison.same_edges
    assert [fact.name for fact in comparison.facts if fact.differs] == ["Graph ids"]
    assert not wb.compare(comparison.a, wb.sample(KARATE, [0], [3], random_state=1)).same_edges


def test_only_samples_compare():
    refused("invalid-argument", wb.compare, KARATE, KARATE)
