"""The sampler: `start` finds the posterior, `adaptation` sets the stages, `chains` runs them."""
