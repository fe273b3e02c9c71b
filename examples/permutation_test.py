"""Test a score for significance by fitting 999 permutations of the labels, in one call."""

import matplotlib.pyplot as plt
import numpy as np
from _figures import save_or_show_figure

from xboost import AdaBoostClassifier, fit_many

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 8))
y = X[:, 0] + rng.logistic(size=400) > 0

labels = np.array([y, *(rng.permutation(y) for _ in range(999))])  # Row 0 holds the true labels.
models = fit_many(AdaBoostClassifier(n_estimators=20), X[:200], labels[:, :200])
scores = models.score(X[200:], labels[:, 200:], scoring="roc_auc")
p_value = np.mean(scores >= scores[0])
print(f"Held-out AUC {scores[0]:.3f}; shuffled labels average {scores[1:].mean():.3f}; p = {p_value:.3f}")

figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
ax.hist(scores[1:], bins=30, label="999 shuffles")
ax.axvline(scores[0], color="C1", linewidth=2, label=f"real labels, p = {p_value:.3f}")
ax.set(xlabel="held-out AUC", ylabel="models", ymargin=0.2)
ax.legend(loc="upper left", ncols=2)
save_or_show_figure(figure, "permutation_test")
