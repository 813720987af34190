# Importing it registers the framework, so only the fixture does that.
collect_ignore = ["toy.py"]
