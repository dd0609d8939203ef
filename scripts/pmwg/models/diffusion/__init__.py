"""The numerical side of the diffusion model."""
