"""What the lessons need: a way to copy them, and the checks of their exercises."""

from workbench.course.checking import check
from workbench.course.copying import copy_lessons

__all__ = ["check", "copy_lessons"]
