"""What the lessons in ``notebooks/`` need: a way to copy them, and the checks of their exercises."""

from workbench.course.copying import copy_lessons

__all__ = ["copy_lessons"]
