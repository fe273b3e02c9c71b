"""Misclassified rows gain weight, so the next stump prioritizes them."""

import matplotlib.pyplot as plt
from _figures import make_textbook_data, save_or_show_figure

from xboost import AdaBoostClassifier, plot

X, y = make_textbook_data()
model = AdaBoostClassifier(threshold="lower", max_bins=None).fit(X, y)

figure, axes = plt.subplots(2, 3, figsize=(9.3, 5.6), sharex=True, sharey=True, layout="constrained")
for ax, after in zip(axes.flat, [1, 2, 3, 5, 10, 30]):
    plot.sample_weights(model, X, y, after=after, ax=ax)
    ax.set_title(f"round {after}: weighted error {model.estimator_errors_[after - 1]:.2f}")
    ax.get_legend().set_visible(after == 1)
    ax.label_outer()
figure.suptitle("Each round's stump, and the weights that it leaves (a point's area is its weight)")
save_or_show_figure(figure, "weights")
