"""What fixes an epoch of our loaders, and what makes two differ."""

import pytest
import torch

from tests.frameworks.pyg.graphs import plain, same_epochs
from tests.frameworks.ranks import in_two_ranks
from workbench.adapters.pyg.drop_in import LinkNeighborLoader, NeighborLoader

WORKERS = [
    {"num_workers": 1},
    {"num_workers": 2},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
]


def add_noise(batch):
    batch.x = batch.x + torch.rand(1)
    return batch


def epochs(kind, seed=5, **options):
    loader = kind(plain(), [2, 2], batch_size=25, **options)
    torch.manual_seed(seed)
    return [[*loader] for _ in range(3)]


def drawn(epoch):
    return [batch.e_id.tolist() for batch in epoch]


@pytest.mark.parametrize("workers", WORKERS, ids=str)
@pytest.mark.parametrize(
    ("kind", "options"), [(NeighborLoader, {}), (LinkNeighborLoader, {"neg_sampling_ratio": 1.0})]
)
def test_a_seed_fixes_every_epoch_at_any_number_of_workers(kind, options, workers):
    options = {"shuffle": True, "transform": add_noise, **options}
    for pair in zip(epochs(kind, **options), epochs(kind, **options, **workers), strict=True):
        same_epochs(*pair)


def test_so_does_a_loaders_own_generator():
    runs = [
        epochs(
            NeighborLoader,
            seed,
            shuffle=True,
            generator=torch.Generator().manual_seed(1),
            **workers,
        )
        for seed, workers in ((1, {}), (2, WORKERS[2]))
    ]
    assert [*map(drawn, runs[0])] == [*map(drawn, runs[1])]


@pytest.mark.parametrize("workers", [{}, WORKERS[2]], ids=str)
def test_epochs_seeds_and_repeated_batches_differ(workers):
    runs = [*epochs(NeighborLoader, **workers), *epochs(NeighborLoader, 6, **workers)]
    assert len({str(drawn(epoch)) for epoch in runs}) == 6
    twice = NeighborLoader(plain(), [2], batch_sampler=[[*range(30)]] * 2, **workers)
    first, second = drawn(twice)
    assert first != second and twice(range(30)).e_id.tolist() != twice(range(30)).e_id.tolist()


def train(rank):
    from torch_geometric.nn import GraphSAGE

    model = torch.nn.parallel.DistributedDataParallel(GraphSAGE(5, 8, 2, 4))
    optimizer, seen = torch.optim.SGD(model.parameters(), 0.1), []
    for batch in NeighborLoader(
        plain(), [2, 2], batch_size=20, num_workers=1, multiprocessing_context="fork"
    ):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            model(batch.x, batch.edge_index)[:20], batch.y[:20]
        ).backward()
        optimizer.step()
        seen.append(batch.e_id.tolist())
    return seen, [p.sum().item() for p in model.parameters()]


def test_two_ranks_with_one_seed_draw_differently_and_train_together(tmp_path):
    (seen, weights), (other_seen, other_weights) = in_two_ranks(train, tmp_path)
    assert weights == other_weights and all(a != b for a, b in zip(seen, other_seen, strict=True))
