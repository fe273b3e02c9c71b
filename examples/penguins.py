"""From a raw table to a served model: predict a penguin's sex from field measurements.

The Palmer penguins data (CC0) was collected by Kristen Gorman and Palmer Station LTER.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
from _figures import save_or_show_figure
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import xboost
from xboost import plot

# 1. Read. Text and missing values need no encoding. The ID is omitted: its last digit leaks the sex.
raw = pd.read_csv(Path(__file__).parent.parent / "tests" / "data" / "penguins_raw.csv").dropna(subset="Sex")
X = raw[["Species", "Island", *raw.loc[:, "Culmen Length (mm)":"Body Mass (g)"], "Delta 15 N (o/oo)"]]
X = X.assign(Species=X["Species"].str.split().str[0])
X_train, X_test, y_train, y_test = train_test_split(
    X, raw["Sex"], test_size=0.35, stratify=raw["Sex"], random_state=0
)

# 2. Tune. Log loss selects the parameters and the number of rounds with the best probabilities.
grid = {"algorithm": ["discrete", "gentle"], "learning_rate": [0.1, 0.3]}
search = xboost.AdaBoostClassifierCV(grid, n_estimators=300, scoring="neg_log_loss").fit(X_train, y_train)
model = search.best_estimator_
probabilities = model.predict_proba(X_test)
print(f"Chose {search.best_params_}")
print(f"Test accuracy {model.score(X_test, y_test):.3f}, log loss {log_loss(y_test, probabilities):.3f}\n")

# 3. Check the probabilities, and the margins, on rows that were held out from tuning.
figure, axes = plt.subplots(1, 3, figsize=(12.6, 3.6), layout="constrained")
CalibrationDisplay.from_predictions(
    y_test, probabilities[:, 1], pos_label="MALE", n_bins=6, strategy="quantile", name="test rows", ax=axes[0]
)
axes[0].set(xlabel="predicted chance of MALE", ylabel="share that are MALE")
axes[0].legend(loc="upper left")
plot.margins(model, X_test, y_test, ax=axes[1])
plot.importances(model, ax=axes[2])
save_or_show_figure(figure, "penguins_checks")

# 4. Explain the whole model, and then one prediction.
print(*model.to_text().splitlines()[:12], "...\n", sep="\n")
save_or_show_figure(plot.shape_functions(model)[0].figure, "penguins_shapes")
values, base = model.shap_values(X_test)
print(f"The first test row scores {base[0] + values[0].sum():+.2f}, from a base of {base[0]:+.2f}:")
print(pd.DataFrame({"value": X_test.iloc[0], "SHAP": values[0].round(2)}), end="\n\n")

# 5. Save, load, and predict one record.
with TemporaryDirectory() as output_directory:
    model.save(Path(output_directory, "penguins.xboost"))
    loaded = xboost.load(Path(output_directory, "penguins.xboost"))
print("The loaded model predicts", loaded.predict(X_test.iloc[0].to_dict())[0])

# 6. Serve without xboost. A model of a frame takes one input per column.
session = onnxruntime.InferenceSession(xboost.to_onnx(loaded).SerializeToString())
inputs = {
    column.name: X_test[[column.name]].to_numpy(object if column.type == "tensor(string)" else np.float64)
    for column in session.get_inputs()
}
onnx_labels, onnx_probabilities = session.run(None, inputs)
np.testing.assert_array_equal(onnx_labels, model.predict(X_test))
np.testing.assert_allclose(onnx_probabilities, probabilities, atol=1e-5)
print(f"onnxruntime agrees on all {len(onnx_labels)} test rows.")
