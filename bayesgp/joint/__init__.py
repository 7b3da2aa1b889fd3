"""Step 4: the priors and the likelihood join up, as a PyMC model and as that model's density."""
