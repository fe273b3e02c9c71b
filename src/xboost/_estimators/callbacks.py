"""Support for scikit-learn's fit callbacks (1.10 or later), and metadata routing to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import sklearn
from sklearn.utils.metadata_routing import process_routing

from xboost._core.trees import Trees
from xboost._model.model import Model

if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    def with_callbacks(method: Any) -> Any:
        return method

    class CallbackSupportMixin:  # type: ignore[no-redef]
        def _add_callback_routing(self, router: Any) -> Any:
            return router


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def route_metadata(
    estimator: Any, named_params: dict[str, Any], extra_params: dict[str, Any]
) -> dict[str, Any]:
    """Group the arguments of `fit` by consumer and method, as in `result["splitter"]["split"]`.

    `named_params` are in the signature of `fit`. `extra_params` are not, and require metadata routing.
    """
    if not (extra_params or has_callbacks(estimator)):
        return {}
    if sklearn.get_config()["enable_metadata_routing"]:
        params = {name: value for name, value in (named_params | extra_params).items() if value is not None}
        return process_routing(estimator, "fit", **params) if params else {}
    if extra_params:
        name = next(iter(extra_params))
        raise TypeError(
            f"{type(estimator).__name__}.fit() got an unexpected keyword argument {name!r}. "
            "Metadata for a callback or a splitter requires sklearn.set_config(enable_metadata_routing=True)."
        )
    return {"callback": estimator._get_manual_callback_params(named_params["sample_weight"])}


@dataclass(frozen=True)
class FitHooks:
    """Calls the hooks of an estimator's callbacks with the arguments of one `fit`."""

    estimator: Any
    X: Any
    y: Any
    #: The routed metadata, by hook name.
    metadata: dict[str, Any]

    def begin_task(self, context: Any) -> Any:
        metadata = self.metadata.get("on_fit_task_begin")
        return context.call_on_fit_task_begin(estimator=self.estimator, X=self.X, y=self.y, metadata=metadata)

    def end_task(self, context: Any, get_model: Callable[[], Model] | None = None) -> bool:
        """Return whether a callback requests a stop. `get_model` runs only for `fitted_estimator`."""
        return context.call_on_fit_task_end(
            estimator=self.estimator,
            X=self.X,
            y=self.y,
            metadata=self.metadata.get("on_fit_task_end"),
            reconstruction_attributes=None if get_model is None else lambda: {"_fitted": get_model()},
        )

    @contextmanager
    def run_fit_task(self, max_subtasks: int) -> Iterator[Any]:
        """Set up the callbacks, and yield the context of the root task, or None if there are none.

        The calling method must have the decorator `with_callbacks`, which tears them down.
        """
        if not has_callbacks(self.estimator):
            yield None
            return
        context = self.begin_task(self.estimator._init_callback_context(max_subtasks=max_subtasks))
        yield context
        self.end_task(context, lambda: self.estimator._model)

    @contextmanager
    def run_subtask(self, parent: Any, task_name: str, sub_estimator: Any = None) -> Iterator[None]:
        """Report a subtask of the context `parent`, if there is one, in which `sub_estimator` is fitted."""
        if parent is None:
            yield
            return
        context = parent.subcontext(task_name=task_name)
        with nullcontext() if sub_estimator is None else context.propagate_callback_context(sub_estimator):
            self.begin_task(context)
            yield
            self.end_task(context)

    def make_round_callback(
        self, context: Any, make_model: Callable[[Trees], Model], initial_trees: list[Trees]
    ) -> Callable[[Trees], bool]:
        """Return an `on_round_end` function, which reports each round as a subtask of `context`."""
        tree_chunks = list(initial_trees)

        def get_model() -> Model:
            tree_chunks[:] = [Trees.concat(tree_chunks)]
            return make_model(tree_chunks[0])

        def on_round_end(tree: Trees) -> bool:
            tree_chunks.append(tree)
            return self.end_task(self.begin_task(context.subcontext(task_name="round")), get_model)

        return on_round_end
