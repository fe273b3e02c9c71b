"""Fit a parameter grid in one call, and rank the models on held-out rows."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import ParameterGrid, train_test_split

from xboost import AdaBoostClassifier, fit_many

X, y = load_breast_cancer(return_X_y=True)
X_train, X_val, y_train, y_val = train_test_split(X, y, stratify=y, random_state=0)

grid = ParameterGrid(
    {
        "algorithm": ["discrete", "gentle"],
        "learning_rate": [0.03, 0.1, 0.3, 1.0],
        "n_estimators": [30, 100, 300],
    }
)
models = fit_many(AdaBoostClassifier(), X_train, y_train, params=grid)
losses = -models.score(X_val, y_val, scoring="neg_log_loss")

print(f"The best 5 of {len(models)} models:")
for index in losses.argsort()[:5]:
    print(f"log loss {losses[index]:.3f}  {grid[index]}")
