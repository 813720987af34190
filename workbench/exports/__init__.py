"""Graphs and samples as other libraries hold them. A framework's own export is in its folder."""
