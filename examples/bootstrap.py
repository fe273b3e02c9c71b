"""Fit 200 bootstrap samples, for confidence intervals on shape functions and predictions."""

import numpy as np
import pandas as pd
from _figures import save_or_show_figure

from xboost import AdaBoostClassifier, fit_many, plot

ROW_COUNT = 4000
rng = np.random.default_rng(0)
age, bill = rng.integers(18, 80, ROW_COUNT), rng.uniform(10, 120, ROW_COUNT).round()
plan_effects = {"monthly": 0.9, "prepaid": 0.4, "one year": -0.3, "two years": -1.1}
plan = rng.choice(list(plan_effects), ROW_COUNT)
log_odds = (
    ((age - 48) / 20) ** 2 + 2 / (1 + np.exp((70 - bill) / 7)) + [plan_effects[name] for name in plan] - 2
)
y = np.where(log_odds + rng.logistic(size=ROW_COUNT) > 0, "leaves", "stays")
X = pd.DataFrame(
    {"age": age, "monthly bill ($)": np.where(rng.random(ROW_COUNT) < 0.05, np.nan, bill), "plan": plan}
)

counts = rng.multinomial(ROW_COUNT, np.full(ROW_COUNT, 1 / ROW_COUNT), size=200)  # (n_models, n_samples)
estimator = AdaBoostClassifier(n_estimators=150, algorithm="gentle", learning_rate=0.2, min_samples_leaf=50)
models = fit_many(estimator, X, y, sample_weight=counts)

low, median, high = np.quantile(models.predict_proba(X.head())[..., 0], [0.05, 0.5, 0.95], axis=0)
print(X.head().assign(leaves=median, low=low, high=high).round(2))

axes = plot.shape_functions(models, list(X), level=0.9)
axes[0].figure.suptitle(
    "What each column adds to the score: the median of 200 bootstrap models, and a 90% band"
)
save_or_show_figure(axes[0].figure, "bootstrap")
