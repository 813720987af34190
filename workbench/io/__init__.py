"""From files and other libraries to a Graph."""
