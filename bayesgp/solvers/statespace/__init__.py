"""The exact O(n) solver for one input.

A Matérn process is white noise passed through a few exponential filters, one after another. Their
outputs are the *state* z. Over a gap it moves to Az + w, where w ~ N(0, Q), and f = hᵀz. The
Cholesky factorisation of C is then the Kalman filter, and its back substitution is the smoother.

Precise data leave a variance as small as 1e-15 of the prior's, so nothing here finds one by
subtracting from the prior. Q comes from a series, and f is itself the last entry of the state.

`form` builds h for one theta, and `track` lays it along a sorted set of points. `steps` and
`sweeps` hold the compiled recursions, which `smoother` runs. `prior` draws the state itself.
"""
