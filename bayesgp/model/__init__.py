"""Step 2: a model is described by immutable values, then resolved against the data."""
