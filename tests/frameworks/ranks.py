"""Run a function in two real processes of one gloo group, on loopback."""

import json
import os

import torch


def _run(rank, function, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    address = f"file://{folder}/group"
    torch.distributed.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
    (folder / f"{rank}.json").write_text(json.dumps(function(rank)))
    torch.distributed.destroy_process_group()


def in_two_ranks(function, folder):
    torch.multiprocessing.spawn(_run, (function, folder), nprocs=2)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
