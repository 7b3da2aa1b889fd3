"""Step 5: the priors and the evidence join up, as a PyMC model and as a density to sample."""
