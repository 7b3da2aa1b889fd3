"""The oscillator's likelihood at 100,000 uneven points beside celerite2's, on one thread.

python -m benchmarks.oscillator
"""

import celerite2
import numpy as np
from threadpoolctl import threadpool_limits

import bayesgp as bg
from bayesgp.fitting.infer import prepare
from benchmarks.timing import best_times, finish

ROWS, NOISE = 100_000, 0.3


def race(quality, t, y):
    """Return the speed ratio and the relative difference of the two log likelihoods."""
    kernel = bg.Oscillator(period=3, quality=quality, amplitude=1)
    model, data, _ = bg.GP(kernel, mean="zero", noise=bg.Noise(sd=NOISE)).resolve(t, y)
    likelihood = prepare(model, data, "statespace", 1)
    # With its default eps, celerite2 would move a critical quality by a few parts in a million.
    peer = celerite2.GaussianProcess(celerite2.terms.SHOTerm(rho=3, Q=quality, sigma=1, eps=1e-11))

    def ours():
        return likelihood.value(model.fixed)

    def theirs():
        peer.compute(t, yerr=NOISE, check_sorted=False)
        return peer.log_likelihood(y)

    with threadpool_limits(1):
        a, b = (1e3 * seconds for seconds in best_times([ours, theirs]))
    error = abs(ours() / theirs() - 1)
    print(
        f"quality {quality:4}: {a:.2f} ms, celerite2 {b:.2f} ms: {b / a:.2f}x, within {error:.0e}"
    )
    return b / a, error


def main():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, ROWS / 10, ROWS))
    y = np.sin(2 * t) + rng.normal(0, NOISE, ROWS)
    ratios, errors = zip(*(race(quality, t, y) for quality in (0.1, 0.5, 2, 50)), strict=True)
    finish(
        {
            f"at least 1.5x as fast at every quality ({min(ratios):.2f})": min(ratios) >= 1.5,
            f"equal to 1e-6 ({max(errors):.0e})": max(errors) < 1e-6,
        }
    )


if __name__ == "__main__":
    main()
