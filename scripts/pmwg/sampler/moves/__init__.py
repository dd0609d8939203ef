"""One move a file. Each changes a state in place, and leaves the posterior as it is."""
