"""The sampler: `start` finds the posterior, `stages` runs the chains, and `sweep` moves one."""
