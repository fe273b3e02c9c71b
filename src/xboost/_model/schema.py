"""The columns that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

TIME_KINDS = ("datetime", "datetime_utc", "duration")


@dataclass(frozen=True, eq=False)
class Schema:
    """The encoding of an input table as the numeric matrix that trees read.

    A category becomes its index in `categories[feature]`, a time becomes seconds (since 1970 in UTC, for a
    date), and a missing or unseen value becomes NaN.
    """

    n_features: int
    names: tuple[str, ...] | None = None
    #: The sorted values of each categorical feature: text as an object array, or numbers or booleans.
    categories: dict[int, np.ndarray] = field(default_factory=dict)
    #: "datetime", "datetime_utc" (the column had a time zone) or "duration", for each time feature.
    times: dict[int, str] = field(default_factory=dict)
    #: "float32" for a model fitted on a float32 array, else "float64".
    dtype: str = "float64"
    #: The column labels as text, for a frame whose labels were not all strings. `names` is then None.
    labels: tuple[str, ...] | None = None
    #: The categories, in their dtype's order, of each ordered feature that has a monotonic constraint.
    #: Trees read their indices as numbers, so these features are not in `categories`.
    ordinals: dict[int, np.ndarray] = field(default_factory=dict)
    #: The categorical features that are not identifiers, so that a long column must have a known category.
    requires_match: tuple[int, ...] = ()

    def get_categories(self, feature: int) -> np.ndarray | None:
        """Return the categories of a categorical or ordinal `feature`, or None for any other."""
        return self.categories.get(feature, self.ordinals.get(feature))

    def drop_encoding(self) -> Schema:
        """Return the schema of rows that are already encoded, such as those that a scorer receives."""
        return Schema(self.n_features, self.names, dtype=self.dtype, labels=self.labels)

    def get_feature_name(self, feature: int) -> str:
        """Return the column name of `feature`, or a default such as `x3` for index 3."""
        return self.names[feature] if self.names else f"x{feature}"
