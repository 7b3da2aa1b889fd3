"""The exact O(n) solver for one input.

A Matérn kernel is a polynomial times an exponential. So for points in order, tᵢ ≥ tⱼ,

    K[i, j] = pᵢᵀ A(tᵢ − tⱼ) qⱼ,    with A(a + b) = A(a) A(b),

where p and q are short vectors, the *state*. The Cholesky factorisation of such a matrix is the
Kalman filter, and its back substitution is the smoother. `form` builds p, q and A; `sweeps` holds
the compiled recursions; `track` runs them along a sorted set of points.
"""
