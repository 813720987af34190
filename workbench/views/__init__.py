"""Scenes, figures and widgets."""
