"""Choosing among fits: the marginal likelihood of each, and a table of them with LOO."""
