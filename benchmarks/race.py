"""Racing a fit against `pm.gp.HSGP` with nutpie, which is stopped at ten times our time.

The peer's time includes its compilation, with warm caches. It is judged on the draws that it has
made by then.
"""

import time

import arviz as az
import numpy as np
import nutpie
from scipy import special, stats
from threadpoolctl import threadpool_limits


def run_peer(build, seconds):
    """Return the peer's draws after `seconds`, from those chains that have any, and their kind."""

    def compiled():
        peer, names = build()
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
    draws = None
    for group in ("posterior", "warmup_posterior"):
        if group in trace.children and trace[group].sizes["draw"]:
            draws = trace[group].dataset[[*names, "held_out"]]
            lengths = draws["beta"].count("draw").values
            # A chain that has only just begun would hold the others back.
            draws = draws.isel(chain=lengths >= lengths.max() / 2).dropna("draw")
            if group == "posterior" and draws.sizes["draw"] >= 20:
                return draws, "kept"
    if draws is None:
        raise SystemExit("The peer made no draws, so there is nothing to compare with.")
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


def race(fit, seconds, peer_model, test, y):
    """Return the targets. `peer_model(model, data, new)` gives a model and its parameters."""
    table, score = fit.summary(), fit.predict_y(test).log_density(test[y]).mean()
    print(
        f"bayesgp: {seconds:.1f} s, R-hat {table.r_hat.max():.3f}, bulk ESS "
        f"{table.ess_bulk.min():.0f}, tail ESS {table.ess_tail.min():.0f}, "
        f"held-out log density {score:.4f}",
        flush=True,
    )
    model, data = fit._draws.model, fit._draws.data
    new = model.schema.encode(test)
    draws, kind = run_peer(lambda: peer_model(model, data, new), 10 * seconds)
    converged, their_score, words = judge(draws, test[y].to_numpy())
    print(
        f"HSGP after {10 * seconds:.0f} s ({kind}): {words}, held-out log density {their_score:.4f}"
    )
    return {
        "converged 10x sooner than HSGP": fit.converged and not converged,
        "held-out log density as good as HSGP's": score >= their_score,
    }
