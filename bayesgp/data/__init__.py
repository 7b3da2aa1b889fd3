"""Step 1: named columns become checked float64 arrays."""
