"""Doctests are collected by importing every module, and these import a framework."""

collect_ignore_glob = [
    "workbench/dgl.py",
    "workbench/pyg.py",
    "workbench/adapters/*/drop_in*.py",
    "workbench/adapters/dgl/blocks.py",
    "workbench/adapters/pyg/cutting.py",
    "workbench/adapters/torch/serving.py",
    "workbench/adapters/torch/sharing.py",
]
