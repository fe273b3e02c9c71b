"""Compare xboost with scikit-learn's AdaBoost on the handwritten digits dataset."""

import time

from sklearn import ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import xboost

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(f"{len(X_train):,} handwritten digits of {X.shape[1]} pixels, 10 classes, 200 stumps.")
print("Warming up. The first run compiles xboost's kernels, which takes several seconds.\n", flush=True)

for name, library in (("xboost", xboost), ("scikit-learn", ensemble)):
    model = library.AdaBoostClassifier(n_estimators=200, random_state=0)
    model.fit(X_train, y_train)  # Untimed: loads the code that the next fit runs.
    start = time.perf_counter()
    model.fit(X_train, y_train)
    milliseconds = 1000 * (time.perf_counter() - start)
    print(f"{name:<12}  test accuracy {model.score(X_test, y_test):.3f}  fit {milliseconds:7.1f} ms")
