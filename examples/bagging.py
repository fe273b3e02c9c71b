"""Boosting and bagging of the same stumps: boosting reduces bias, and bagging reduces variance."""

import matplotlib.pyplot as plt
import numpy as np
from _figures import save_or_show_figure

from xboost import AdaBoostClassifier, fit_many

DATASET_COUNT, ROW_COUNT, STUMP_COUNT = 30, 200, 50
rng = np.random.default_rng(0)
X = rng.normal(size=(DATASET_COUNT, ROW_COUNT, 2))
y = (X.sum(axis=2) > 0) ^ (rng.random((DATASET_COUNT, ROW_COUNT)) < 0.05)
coordinates = np.linspace(-2.5, 2.5, 80)
grid = np.stack(np.meshgrid(coordinates, coordinates), axis=-1).reshape(-1, 2)
true_labels, density = grid.sum(axis=1) > 0, np.exp(-0.5 * (grid**2).sum(axis=1))
stump = AdaBoostClassifier(n_estimators=1)


def predict_bagged(X, y):
    """Return the fraction of stumps, each fitted to a bootstrap sample, that vote for class True."""
    counts = rng.multinomial(ROW_COUNT, np.full(ROW_COUNT, 1 / ROW_COUNT), size=STUMP_COUNT)
    return fit_many(stump, X, y, sample_weight=counts).predict(grid).mean(axis=0)


boosted_models = fit_many(AdaBoostClassifier(n_estimators=STUMP_COUNT), X, y)

# Each method's probability of class True, once for each training set: (n_datasets, n_grid_points).
methods = {
    "one stump": fit_many(stump, X, y).predict(grid).astype(float),
    f"{STUMP_COUNT} stumps, bagged": np.array([predict_bagged(*data) for data in zip(X, y)]),
    f"{STUMP_COUNT} stumps, boosted": boosted_models.predict_proba(grid)[..., 1],
}

figure, axes = plt.subplots(1, 4, figsize=(12, 3.5), layout="constrained")
bias, variance = [], []
for ax, (name, probabilities) in zip(axes, methods.items()):
    bias.append(np.average((probabilities.mean(axis=0) - true_labels) ** 2, weights=density))
    variance.append(np.average(probabilities.var(axis=0), weights=density))
    print(f"{name:<20} squared bias {bias[-1]:.3f}  variance {variance[-1]:.3f}")
    for surface in probabilities.reshape(-1, 80, 80):
        ax.contour(coordinates, coordinates, surface, [0.5], colors="C0", alpha=0.35, linewidths=1)
    ax.plot(coordinates, -coordinates, "k--", label="true boundary")
    ax.set(title=name, xticks=[], yticks=[])
axes[0].legend(loc="lower left")
axes[3].bar(["one", "bagged", "boosted"], bias, color="C1", label="squared bias")
axes[3].bar(["one", "bagged", "boosted"], variance, bottom=bias, color="C2", label="variance")
axes[3].set_title("error of the probabilities")
axes[3].legend()
figure.suptitle(f"Boundaries learned from {DATASET_COUNT} training sets")
save_or_show_figure(figure, "bagging")
