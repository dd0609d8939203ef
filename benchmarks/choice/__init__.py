"""Choosing among models: what the evidence costs, how exact it is, and what it picks."""
