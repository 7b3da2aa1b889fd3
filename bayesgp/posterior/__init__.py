"""Step 6: draws of theta become mixtures over f*, y* and anything linear in f."""
