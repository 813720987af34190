"""One folder for each framework. Each defines ``FRAMEWORK``, which the registry finds."""
