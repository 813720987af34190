"""Check a sampler from its behavior alone, and shrink what fails."""
