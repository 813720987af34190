"""The sampling engine, the conventions it follows, and the batches it returns."""
