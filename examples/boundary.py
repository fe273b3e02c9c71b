"""Each stump splits on one feature, and their sum approximates a diagonal decision boundary."""

import matplotlib.pyplot as plt
from _figures import make_textbook_data, save_or_show_figure

from xboost import AdaBoostClassifier, plot

X, y = make_textbook_data()
model = AdaBoostClassifier(threshold="lower", max_bins=None).fit(X, y)

figure, axes = plt.subplots(1, 4, figsize=(12, 3.3), sharey=True, layout="constrained")
for ax, round_count in zip(axes, [1, 3, 10, 50]):
    truncated_model = model.truncated(round_count)
    plot.decision_boundary(truncated_model, X, y, ax=ax)
    ax.set_title(f"{round_count} stump{'s' * (round_count > 1)}: {truncated_model.score(X, y):.1%} right")
    ax.get_legend().set_visible(round_count == 1)
    ax.label_outer()
save_or_show_figure(figure, "boundary")
