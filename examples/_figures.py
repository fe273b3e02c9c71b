"""Figure output and data that several examples share."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def save_or_show_figure(figure, name):
    """Save the figure in the directory given on the command line, or show it in a window if there is none."""
    if len(sys.argv) > 1:
        output_directory = Path(sys.argv[1])
        output_directory.mkdir(parents=True, exist_ok=True)
        figure.savefig(output_directory / f"{name}.png", dpi=90)
    else:
        plt.show()
    plt.close(figure)


def make_textbook_data():
    """Return 200 points, labeled -1 or +1 by the sign of their sum, with 10 labels flipped."""
    rng = np.random.RandomState(42)
    X = rng.randn(200, 2)
    y = np.where(X.sum(axis=1) > 0, 1, -1)
    y[rng.choice(200, 10, replace=False)] *= -1
    return X, y
