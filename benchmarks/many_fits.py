"""200 small series on one worker and on two, starting the workers included.

python -m benchmarks.many_fits
"""

import numpy as np
import pandas as pd

import bayesgp as bg
from benchmarks.timing import finish, timed

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"series": np.repeat(range(200), 50), "t": rng.uniform(0, 10, 10_000)})
    frame["y"] = np.sin(frame.t * rng.uniform(0.5, 2, 200)[frame.series]) + rng.normal(
        0, 0.3, 10_000
    )
    bg.fit(frame.head(50)[["t", "y"]], "y", seed=0)  # Imports.
    times, targets = [], {}
    for cores in (1, 2):
        fits, seconds = timed(
            lambda cores=cores: bg.fit_many(
                frame, "y", by="series", seed=1, cores=cores, progress=False
            )
        )
        print(
            f"{cores} workers: {seconds:.1f} s, "
            f"{sum(fit.converged for fit in fits.values())} converged"
        )
        times.append(seconds)
        targets[f"every series is fitted on {cores}"] = not fits.failures
    ratio = times[1] / times[0]
    finish(targets | {f"two workers take at most 0.6 of the time ({ratio:.2f})": ratio <= 0.6})
