"""Where the time of a batch goes."""
