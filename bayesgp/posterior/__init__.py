"""Step 6: the draws, and their layout for ArviZ."""
