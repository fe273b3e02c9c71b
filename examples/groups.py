"""One model for each store, in one call, with a pooled model for small and new stores."""

import numpy as np

from xboost import AdaBoostClassifier, fit_many

rng = np.random.default_rng(0)
store_indices = rng.choice(200, size=40_000, p=rng.dirichlet(np.ones(200)))
store = np.char.add("store ", store_indices.astype(str))
X = rng.normal(size=(len(store), 4))
coefficients = 1 + 1.5 * rng.normal(size=(200, 4))  # Each store has different feature effects.
y = (X * coefficients[store_indices]).sum(axis=1) + rng.logistic(size=len(X)) > 0
is_train = rng.random(len(X)) < 0.75

estimator = AdaBoostClassifier()
models = fit_many(
    estimator, X[is_train], y[is_train], groups=store[is_train], fallback="pooled", min_group_size=30
)
predicted = models.predict(X[~is_train], groups=store[~is_train])

print(f"{len(models)} of {len(set(store))} stores have a separate model.")
print(f"Test accuracy, one model per store: {np.mean(predicted == y[~is_train]):.3f}")
print(f"Test accuracy, pooled model: {models.pooled_.score(X[~is_train], y[~is_train]):.3f}")
print(f"Importances at {models.keys_[0]}:", models.named[models.keys_[0]].feature_importances_.round(2))
print("The pooled model predicts for a new store:", models.predict(X[:1], groups=["new store"]))
