"""Plot a stump's vote (alpha) against its weighted error."""

import matplotlib.pyplot as plt
import numpy as np
from _figures import make_textbook_data, save_or_show_figure

from xboost import AdaBoostClassifier

model = AdaBoostClassifier(threshold="lower", max_bins=None).fit(*make_textbook_data())
error = np.linspace(0.001, 0.999, 999)

figure, ax = plt.subplots(figsize=(6.5, 4.2), layout="constrained")
ax.axhline(0, color="0.6", linewidth=0.8)
ax.plot(error, 0.5 * np.log((1 - error) / error), label="alpha = ln((1 - error) / error) / 2")
ax.plot(model.estimator_errors_, model.estimator_weights_, "o", markersize=4, label="the 50 rounds of a fit")
for text, point, text_position in [
    ("unbounded as the error nears 0", (0.012, 2.2), (0.12, 2.1)),
    ("no vote at chance", (0.5, 0), (0.56, 0.9)),
    ("worse than chance: the vote is reversed", (0.85, -0.87), (0.3, -2.2)),
]:
    ax.annotate(text, point, text_position, arrowprops={"arrowstyle": "->", "color": "0.3"})
ax.set(xlabel="weighted error", ylabel="alpha", xlim=(0, 1))
ax.legend()
save_or_show_figure(figure, "alpha")
