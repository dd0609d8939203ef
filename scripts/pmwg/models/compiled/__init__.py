"""Likelihoods as machine code: of any built-in process, and of a reader's Numba function."""
