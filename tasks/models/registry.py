"""The model registry. To add a model, write its module and add one entry to `MODELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.base import Model, ModelOutput
from eigenhouse.tasks.models.context import FitContext, ScoringContext
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset
from eigenhouse.warehouse.schema.relations import Table


@dataclass(frozen=True)
class LazyModel:
    """A `Model` whose module is imported only when an analysis enables it.

    The module defines `TABLES`, `fit_model(context)` and optionally `score_rows(context)`. A `module_name`
    with a leading dot is relative to this package. Without a `condition`, the model is always enabled.
    """

    module_name: str
    condition: Callable[[Options, PreparedDataset], object] | None = None

    @property
    def module(self) -> ModuleType:
        """The model's module, imported on first access."""
        return import_module(self.module_name, __package__)

    @property
    def tables(self) -> tuple[Table, ...]:
        """The module's `TABLES`."""
        return self.module.TABLES

    def is_enabled(self, options: Options, dataset: PreparedDataset) -> bool:
        """Evaluate `condition` without importing the module."""
        return self.condition is None or bool(self.condition(options, dataset))

    def fit(self, context: FitContext) -> ModelOutput:
        """Call the module's `fit_model`."""
        return self.module.fit_model(context)

    def score_rows(self, context: ScoringContext) -> ModelOutput:
        """Call the module's `score_rows`, or return an empty output if it has none."""
        return self.module.score_rows(context) if hasattr(self.module, "score_rows") else ModelOutput()


# Models run in this order. `periods` uses the loading estimators of the models before it.
MODELS: dict[str, Model] = {
    "pca": LazyModel(".pca"),
    "input_summary": LazyModel(".input_summary"),
    "descriptions": LazyModel(".descriptions"),
    "factors": LazyModel(".factors", lambda options, _: options.factors),
    "confirmatory": LazyModel(".confirmatory", lambda options, _: options.confirm),
    "regression": LazyModel(".regression", lambda options, dataset: options.target and dataset.roles.target),
    "clusters": LazyModel(".clusters", lambda options, _: options.clusters),
    "bootstrap": LazyModel(".bootstrap", lambda options, _: options.bootstrap),
    "groups": LazyModel(".groups", lambda options, _: options.by),
    "curve_inputs": LazyModel(".curve_inputs", lambda _, dataset: dataset.is_curve),
    "curve_rates": LazyModel(".curve_rates", lambda _, dataset: dataset.quoted_levels is not None),
    "curve_fits": LazyModel(".curve_fits", lambda options, _: options.curve_model != "none"),
    "rolling": LazyModel(".rolling", lambda options, _: options.rolling != "none"),
    "periods": LazyModel(".periods", lambda _, dataset: dataset.dates is not None),
}


def get_enabled_models(options: Options, dataset: PreparedDataset) -> dict[str, Model]:
    """Return the models that `options` and `dataset` enable, by name and in execution order."""
    return {name: model for name, model in MODELS.items() if model.is_enabled(options, dataset)}
