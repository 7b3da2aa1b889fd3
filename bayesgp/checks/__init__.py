"""Step 8: whether a fit can be trusted."""

REFITS = 10
"""The most refits that a cross-validation makes, unless told otherwise."""
