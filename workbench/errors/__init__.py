"""``explain``: from a framework's error to its cause, and a fix in the user's own code."""
