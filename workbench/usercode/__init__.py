"""Read the user's code and variables, for ``explain`` and ``trace``. None of it is ever run."""
