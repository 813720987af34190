import multiprocessing
import os
from collections import Counter
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import workbench as wb
from tests.support import refused

RANDOM = np.random.default_rng(0)
GRAPH = wb.Graph.from_edges(
    RANDOM.zipf(1.5, 3000) % 400,
    RANDOM.integers(0, 500, 3000),
    num_nodes=500,
    node_data={"x": np.ones((500, 4), np.float32), "label": np.zeros(500, int)},
)
SETTINGS = [[2, 2], [5, 3, 1]]


def run(graph=GRAPH, **options):
    return wb.profile(graph, range(200), SETTINGS, batch_size=16, **options)


@pytest.mark.parametrize("like", ["default", "dgl", "pyg", "graphlearn"])
def test_the_counts_are_those_of_the_same_epoch_of_a_pipeline(like):
    batches = wb.Pipeline.from_seeds(range(200)).shuffle(5).batch(16)
    for cost in run(like=like, random_state=5).costs:
        samples = list(batches.sample(GRAPH, cost.fanouts, like=like, random_state=5))
        assert cost.nodes.sum(axis=1).tolist() == [len(s.node_ids) for s in samples]
        assert cost.nodes[:, 0].tolist() == [len(s.seeds) for s in samples]
        assert cost.edges.tolist() == [[len(hop.src) for hop in s.hops] for s in samples]
        assert cost.padding.tolist() == [[(~h.nodes.mask).sum() for h in s.hops] for s in samples]
        assert cost.feature_bytes.tolist() == [16 * len(s.node_ids) for s in samples]
        visits = Counter(node for s in samples for node in set(s.node_ids.tolist()))
        assert cost.never_reached().tolist() == sorted(set(range(500)) - set(visits))
        assert cost.hubs(3) == dict(sorted(visits.items(), key=lambda v: (-v[1], v[0]))[:3])


def test_a_worked_example():
    graph = wb.Graph.from_edges([2, 2, 3], [0, 1, 2], num_nodes=5)
    result = wb.profile(graph, [0, 1], [2, 2], batch_size=1, feature_bytes=100)
    assert result.costs[0].nodes.tolist() == [[1, 1, 1]] * 2
    assert result.table.loc["[2, 2]"].to_dict() == {
        "nodes": 3,
        "most nodes": 3,
        "edges": 3,
        "padding": 0.5,
        "feature bytes": 300,
        "never reached": 1,
        "loads per node": 1.5,
        "top hub": 1,
    }
    assert "2 seeds in 2 batches of 1" in repr(result)


def test_a_typed_graph_with_one_setting_or_several():
    graph = wb.Graph.from_edges(
        {("user", "buys", "item"): ([0, 1], [0, 0]), ("item", "by", "user"): ([0], [1])}
    )
    one, other = {"buys": [2, 2], "by": [1, 1]}, [{"buys": 0, "by": 1}]
    (alone,) = wb.profile(graph, {"item": [0]}, one).costs
    both = wb.profile(graph, {"item": [0]}, [one, other]).costs
    assert alone == both[0] != both[1]
    assert [cost.never_reached(node_type="user").tolist() for cost in both] == [[], [0, 1]]


def test_threads_and_processes_give_the_same_result():
    with ThreadPoolExecutor(3) as threads:
        assert run(executor=threads) == run() != run(random_state=1)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert run(executor=processes) == run()


class Recording(Executor):
    def map(self, function, jobs):
        self.graph = function.args[0]
        return map(function, jobs)


def test_workers_are_sent_a_path_and_a_temporary_store_is_removed(tmp_path):
    executor = Recording()
    run(executor=executor)
    assert isinstance(executor.graph, Path) and not executor.graph.exists()
    GRAPH.save(tmp_path / "graph.wbg")
    assert run(wb.load(tmp_path / "graph.wbg"), executor=executor) == run()
    assert executor.graph.samefile(tmp_path / "graph.wbg")


def test_a_dask_cluster_that_loses_a_worker_mid_epoch():
    distributed = pytest.importorskip("distributed")

    class Victim(distributed.WorkerPlugin):
        """Kills its own worker's process as the second task starts."""

        started = 0

        def setup(self, worker):
            self.doomed = worker.name == 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.doomed and os.getpid() in pids and self.started == 2:
                psutil.Process().kill()

    # With no dashboard Dask still serves a health page: keep it on a free loopback port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": scheduler}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=50, **quiet
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        pids = set(client.run(os.getpid).values())
        client.register_plugin(Victim())
        assert run(executor=client) == run()
        assert len(pids & set(client.run(os.getpid).values())) == 1


def test_bad_input_is_refused_before_any_work():
    refused("invalid-fanout", wb.profile, GRAPH, [0], [[2], [-2]])
    refused("invalid-fanout", wb.profile, GRAPH, [0], [])
    refused("id-out-of-range", wb.profile, GRAPH, [500], [2])
    refused("id-dtype-mismatch", wb.profile, GRAPH, np.int32([0]), [2], like="dgl")
    refused("invalid-argument", wb.profile, GRAPH, [], [2])
    refused("invalid-argument", wb.profile, GRAPH, [0], [2], batch_size=0)
    refused("invalid-argument", run, executor=4)
