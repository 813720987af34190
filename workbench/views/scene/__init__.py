"""A scene: what to draw for a bounded window on a sample, and what lights up with what.

Python decides and the browser draws. A scene is plain dicts, lists and arrays, which the widget,
the exported page and the matplotlib figure all read. ``types`` says what is in it.

Every mark has ``keys``, the things it depicts, and ``lights``, the keys to light while it is
hovered. So hovering needs no kernel.
"""
