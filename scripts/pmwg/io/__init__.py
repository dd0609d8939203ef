"""Tables and trials in, fits in and out, and the plumbing for files. No module loads Numba."""
