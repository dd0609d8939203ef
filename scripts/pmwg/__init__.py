"""Hierarchical response-time models, fitted by Particle Metropolis within Gibbs."""
