"""With noisy labels, more rounds overfit. Early stopping keeps the best round."""

import matplotlib.pyplot as plt
import numpy as np
from _figures import save_or_show_figure

from xboost import AdaBoostClassifier, plot

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 5))
y = (X[:, 0] + X[:, 1] > 0) ^ (rng.random(6000) < 0.15)
train, validation, test = slice(500), slice(500, 800), slice(800, None)

params = {"n_estimators": 1000, "algorithm": "gentle", "learning_rate": 0.3}
full_model = AdaBoostClassifier(**params).fit(X[train], y[train])
stopped_model = AdaBoostClassifier(**params, early_stopping=True, n_iter_no_change=50)
stopped_model.fit(X[train], y[train], X_val=X[validation], y_val=y[validation])
for model in (full_model, stopped_model):
    print(f"{model.n_estimators_:>4} rounds: test error {1 - model.score(X[test], y[test]):.3f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 3.8), layout="constrained")
left.axvline(stopped_model.n_estimators_, color="0.3", linestyle="--", label="early stopping")
plot.training_curve(full_model, X[train], y[train], X_val=X[test], y_val=y[test], ax=left)
left.set(xscale="log", title="15% of the labels are flipped")
plot.training_curve(stopped_model, ax=right)
right.set(ylabel="minus the log loss", title="What early stopping saw")
save_or_show_figure(figure, "overfitting")
