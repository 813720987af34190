"""Where a model meets its batches: experiments on a copy of it, and hooks on one in training."""
