"""Where a draw runs. Every back end returns exactly the same batch."""
