"""Translators for the objects of DGL, PyG, GraphLearn, MindSpore and torch."""
