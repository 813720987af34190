"""Doctests are collected by importing every module, and these import a framework."""

collect_ignore_glob = [
    "workbench/dgl.py",
    "workbench/pyg.py",
    "workbench/frameworks/*/drop_in",
    "workbench/frameworks/torch/serving.py",
    "workbench/frameworks/torch/sharing.py",
]
