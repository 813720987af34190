"""Known bugs, each broken and fixed side by side."""
