"""A run looks at a job's loaders and steps: before training, while it trains, or on the screen."""
