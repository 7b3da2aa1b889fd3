"""Figures of a mean function that is not defined past the data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesgp as bg


def test_a_series_whose_mean_ends_with_the_data_is_drawn_with_no_forecast():
    t = np.arange(50.0)
    frame = pd.DataFrame({"t": t, "y": np.sqrt(49 - t) + 0.2 * np.sin(t**2)})
    kernel = bg.Matern32("t", amplitude=0.1, lengthscale=9)
    ending = bg.Function(lambda X: np.sqrt(49 - X["t"]))
    figure = bg.GP(kernel, mean=ending, noise=bg.Noise(sd=0.2)).fit(frame, "y").plot()
    assert max(np.max(line.get_xdata()) for line in figure.axes[0].lines) == 49
    plt.close(figure)
