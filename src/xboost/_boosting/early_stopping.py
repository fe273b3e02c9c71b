"""Early stopping for one model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from xboost._core.constants import TIE_TOLERANCE
from xboost._core.trees import Trees


@dataclass
class EarlyStopping:
    """Tracks a model's validation score. `score_trees` takes the new trees, and returns a score after each.

    Without `score_trees` the scores are NaN, and only `on_round_end` can stop the fit.
    """

    score_trees: Callable[[Trees], np.ndarray] | None = None
    n_iter_no_change: float = math.inf
    tol: float = 0.0
    #: Whether `tol` is a fraction of the first round's score, for a score that scales with `y`.
    is_tol_relative: bool = False
    #: Receives each new round's tree, and returns whether to stop.
    on_round_end: Callable[[Trees], bool] | None = None
    validation_scores: list[float] = field(default_factory=list)
    is_stopped: bool = False
    _score_threshold: float = -np.inf
    _last_improved_count: int = 0
    _min_round_count: int = 1

    def extend(self, trees: Trees, may_stop: bool = True) -> None:
        """Score new rounds, until `n_iter_no_change` consecutive ones do not improve the score.

        `may_stop` is False for the rounds that a warm start continues from. None of those can be dropped.
        """
        if not len(trees):
            return
        scores = self.score_trees(trees).tolist() if self.score_trees else [math.nan] * len(trees)
        for index, score in enumerate(scores):
            self.validation_scores.append(score)
            if score > self._score_threshold:
                self._record_improvement()
            elif (
                may_stop and len(self.validation_scores) - self._last_improved_count >= self.n_iter_no_change
            ):
                self.is_stopped = True
            if may_stop and self.on_round_end and self.on_round_end(trees.slice_rounds(index, index + 1)):
                self.is_stopped = True
            if self.is_stopped:
                return
        if not may_stop:
            # On new data an earlier round may score best, but new rounds need to exceed only the last one.
            if self.find_best_round_count() < len(self.validation_scores):
                self._record_improvement()
            self._min_round_count = len(self.validation_scores)

    def _record_improvement(self) -> None:
        scale = (
            abs(self.validation_scores[0])
            if self.is_tol_relative and math.isfinite(self.validation_scores[0])
            else 1.0
        )
        self._score_threshold, self._last_improved_count = (
            self.validation_scores[-1] + self.tol * scale,
            len(self.validation_scores),
        )

    def find_best_round_count(self) -> int:
        if not (self.score_trees and self.validation_scores):
            return len(self.validation_scores)
        curve = np.nan_to_num(self.validation_scores[self._min_round_count - 1 :], nan=-np.inf)
        return int(np.argmax(curve >= curve.max() - TIE_TOLERANCE * abs(curve.max()))) + self._min_round_count


def attach_round_callback(
    early_stoppings: list[EarlyStopping | None],
    on_round_end: Callable[[Trees], bool] | None,
    init_round_count: int,
) -> list[EarlyStopping | None]:
    """The `early_stoppings` of a single fit, set to call `on_round_end` after each new round."""
    if on_round_end is None:
        return early_stoppings
    early_stopping = next(filter(None, early_stoppings), None) or EarlyStopping(
        validation_scores=[math.nan] * init_round_count
    )
    early_stopping.on_round_end = on_round_end
    return [early_stopping]
