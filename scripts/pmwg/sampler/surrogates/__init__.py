"""Cheap approximations to each subject's likelihood, and the posterior that blends them in."""
