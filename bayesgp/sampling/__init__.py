"""Step 5: a density becomes draws. `run` is the entry point; docs/sampler.md has the method."""
