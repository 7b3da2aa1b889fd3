"""Step 3: C = K + β⁻¹I is factorised for one theta, and everything is derived from that.

`likelihood` is the entry point. `reduction` collapses replicates and sets linear terms aside, a
solver (see `base`) factorises what remains, and `conditioned` puts the parts together again.
"""
