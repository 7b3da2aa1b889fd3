"""Step 7: draws become mixtures over f*, y* and anything linear in f."""
