"""A dated series: a smooth trend, a yearly pattern that changes slowly, and short-term variation.

Needs one input column, of dates. The lengthscale priors give each term its role.
"""

import bayesgp as bg

YEAR = 365.25

trend = bg.Matern52(name="trend", lengthscale=bg.between(5 * YEAR, 200 * YEAR))
season = bg.Periodic(name="season", period=YEAR)
drift = bg.Matern32(name="drift", lengthscale=bg.between(10 * YEAR, 500 * YEAR))
short = bg.Matern32(name="short", lengthscale=bg.between(30, 2 * YEAR))

gp = bg.GP(trend + season * drift + short)
