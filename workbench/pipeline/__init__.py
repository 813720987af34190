"""Lazy data pipelines, their trace, and the profile of an epoch."""
