"""The default model's forecasts, beside statsforecast's AutoETS and AutoTheta.

python -m benchmarks.forecasts [m3 | tourism | tuning] [series of each kind]

"m3" is the even-numbered series of M3. Neither it nor "tourism" informed the defaults.
"""

import sys
import time
import warnings

import loky
import numpy as np
import pandas as pd

import bayesgp as bg
from benchmarks.series import KINDS, LEVELS, as_frame, chosen, peer_quantiles, scores
from benchmarks.timing import finish

PEERS = ("AutoETS", "AutoTheta")
JUDGED = 3
"""Every third fit also gets its verdict, which costs several fits."""


def one_series(number: int, series) -> list[dict]:
    warnings.simplefilter("ignore")
    frame, start = as_frame(series), time.process_time()
    fit = bg.fit(frame, "y", seed=1, cores=1, progress=False)
    quantiles = fit.forecast(series.h).quantile(LEVELS)
    own = scores(series, np.asarray(quantiles)) | {"seconds": time.process_time() - start}
    own["passes"] = float(fit.diagnose().ok) if number % JUDGED == 0 else np.nan
    rows = {"bayesgp": own} | {name: scores(series, peer_quantiles(series, name)) for name in PEERS}
    return [row | {"kind": series.type, "method": name} for name, row in rows.items()]


def main(collection: str = "m3", count: str = "150") -> None:
    series = [each for kind in KINDS for each in chosen(collection, kind, int(count))]
    results = loky.get_reusable_executor().map(one_series, range(len(series)), series)
    rows = pd.DataFrame([row for result in results for row in result])
    means = rows.groupby(["method", "kind"]).mean()
    print(means.round(3).to_string())

    def ratio(score: str, peer: str) -> float:
        return np.exp(np.log(means.loc["bayesgp"][score] / means.loc[peer][score]).mean())

    own, coverage = rows[rows.method == "bayesgp"], means.loc["bayesgp"].coverage
    interval, seconds = ratio("interval", "AutoETS"), own.seconds.median()
    passed, covered = own.passes.mean(), own.coverage[own.passes == 1].mean()
    finish(
        {f"CRPS below {p}'s: {ratio('crps', p):.3f} of it": ratio("crps", p) < 1 for p in PEERS}
        | {
            f"interval score 15% below AutoETS's: {interval:.3f} of it": interval <= 0.85,
            "coverage of 90 to 97% on each kind": coverage.between(0.9, 0.97).all(),
            f"the median series in under a second: {seconds:.2f} s": seconds < 1,
            f"two thirds of fits pass: {passed:.0%}": passed >= 2 / 3,
            f"those that pass cover 92%: {covered:.1%}": covered >= 0.92,
        }
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
