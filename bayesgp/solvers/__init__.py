"""Step 3: C = K + diag(noise) is factorised for one theta. `base` has the protocol."""
