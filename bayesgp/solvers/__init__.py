"""Step 3: C = K + β⁻¹I is factorised for one theta, and everything is derived from that.

`likelihood` is the entry point. It collapses replicates, integrates out linear terms, and hands
what remains to a solver (see `base`).
"""
