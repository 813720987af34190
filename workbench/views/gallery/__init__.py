"""Known bugs, each broken and fixed side by side."""

from workbench.views.gallery.widget import Gallery

__all__ = ["Gallery"]
