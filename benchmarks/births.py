"""Trend, year and week in US births, beside `pm.gp.HSGP` with nutpie.

    python -m benchmarks.births DATA_FOLDER [free|smooth]

Both have the same priors and the same random tenth of the days held out. The peer is stopped at
ten times our time, compilation included, and judged on the draws that it has made by then.
"""

import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy import special, stats
from threadpoolctl import threadpool_limits

import bayesgp as bg
from benchmarks.timing import finish, timed

TREND = bg.Matern52("date", name="trend", lengthscale=bg.between(200, 7000))
WEEK = bg.Periodic("date", name="week", period=7)
YEAR_LENGTHSCALE = {"free": None, "smooth": 0.3}
"""Left free, it falls to 0.04 and resolves single holidays. At 0.3 it resolves fortnights."""
PEER_HARMONICS = {"free": 100, "smooth": 15}


def peer_model(variant, model, data, new):
    """The HSGP model, on standardised responses, with the held-out days as a deterministic."""
    scale, days = data.y.std(), np.vstack([data.X, new]) - data.X.mean()
    with pm.Model() as peer:
        priors = {p.name: dict(p.settings[0].keywords) for p in model.parameters if p.is_free}
        named = {name: pm.LogNormal(name, **keywords) for name, keywords in priors.items()}
        trend = (named["trend_amplitude"] / scale) ** 2 * pm.gp.cov.Matern52(
            1, named["trend_lengthscale"]
        )
        f = pm.Normal("intercept", 0, 10) + pm.gp.HSGP([60], c=1.5, cov_func=trend).prior(
            "trend", days
        )
        for name, period, harmonics in (("year", 365.25, PEER_HARMONICS[variant]), ("week", 7, 4)):
            lengthscale = named.get(f"{name}_lengthscale", YEAR_LENGTHSCALE[variant])
            cycle = pm.gp.cov.Periodic(1, period, lengthscale / 2)
            f += pm.gp.HSGPPeriodic(
                harmonics, named[f"{name}_amplitude"] / scale, cov_func=cycle
            ).prior(name, days)
        pm.Deterministic("held_out", data.y.mean() + scale * f[len(data.y) :])
        pm.Normal(
            "y",
            f[: len(data.y)],
            named["beta"] ** -0.5 / scale,
            observed=(data.y - data.y.mean()) / scale,
        )
    return peer, list(named)


def run_peer(variant, model, data, new, seconds):
    """Return the peer's draws after `seconds`, from those chains that have any, and their kind."""

    def compiled():
        peer, names = peer_model(variant, model, data, new)
        return nutpie.compile_pymc_model(peer, var_names=[*names, "held_out"]), names

    compiled()  # Warms its caches.
    stop, (peer, names) = time.perf_counter() + seconds, compiled()
    with threadpool_limits(1):
        options = {"chains": 4, "cores": 2, "seed": 1, "progress_bar": False, "save_warmup": True}
        sampler = nutpie.sample(peer, blocking=False, **options)
        try:
            trace = sampler.wait(timeout=max(stop - time.perf_counter(), 0.1))
        except TimeoutError:
            trace = sampler.abort()
    for group in ("posterior", "warmup_posterior"):
        if group in trace.children and trace[group].sizes["draw"]:
            draws = trace[group].dataset[[*names, "held_out"]]
            lengths = draws["beta"].count("draw").values
            # A chain that has only just begun would hold the others back.
            draws = draws.isel(chain=lengths >= lengths.max() / 2).dropna("draw")
            if group == "posterior" and draws.sizes["draw"] >= 20:
                return draws, "kept"
    return draws.isel(draw=slice(draws.sizes["draw"] // 2, None)), "late warm-up"


def judge(draws, truth):
    """Return whether draws have converged, their held-out log density, and a description."""
    table = az.summary(draws.drop_vars("held_out"), round_to="none")
    flat = draws.stack(sample=("chain", "draw")).transpose("sample", ...)
    densities = stats.norm(flat["held_out"], flat["beta"].values[:, None] ** -0.5).logpdf(truth)
    score = np.mean(special.logsumexp(densities, axis=0) - np.log(len(densities)))
    ess = min(table.ess_bulk.min(), table.ess_tail.min())
    words = f"{len(densities)} draws, R-hat {table.r_hat.max():.3f}, ESS {ess:.0f}"
    return not table.r_hat.max() >= 1.01 and ess >= 400, score, words


def main(folder, variant="free"):
    year = bg.Periodic("date", name="year", period=365.25, lengthscale=YEAR_LENGTHSCALE[variant])
    gp = bg.GP(TREND + year + WEEK)
    frame = pd.read_csv(folder / "births.csv", parse_dates=["date"])
    test = frame.sample(frac=0.1, random_state=0)
    train = frame.drop(test.index)
    bg.GP(TREND + WEEK).fit(
        train.head(400), "births", solver="statespace", progress=False
    )  # Compiled code.
    fit, seconds = timed(lambda: gp.fit(train, "births", seed=1, progress=False))
    table, score = fit.summary(), fit.predict_y(test).log_density(test.births).mean()
    print(
        f"bayesgp: {seconds:.1f} s, R-hat {table.r_hat.max():.3f}, "
        f"bulk ESS {table.ess_bulk.min():.0f}, ",
        end="",
    )
    print(f"tail ESS {table.ess_tail.min():.0f}, held-out log density {score:.4f}", flush=True)
    model, data, _ = gp.resolve(train, "births")
    draws, kind = run_peer(variant, model, data, model.schema.encode(test), 10 * seconds)
    converged, their_score, words = judge(draws, test.births.to_numpy())
    print(
        f"HSGP after {10 * seconds:.0f} s ({kind}): {words}, held-out log density {their_score:.4f}"
    )
    finish(
        {
            "converged 10x sooner": fit.converged and not converged,
            "held-out log density as good": score >= their_score,
        }
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
