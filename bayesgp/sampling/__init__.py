"""Step 4: a density becomes draws. docs/sampler.md has the method."""
