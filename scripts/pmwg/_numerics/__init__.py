"""Compilation, special functions, small linear algebra, and R-hat and ESS."""
