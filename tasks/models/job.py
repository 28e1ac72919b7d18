"""A fit as a self-contained, picklable unit of work, which any worker can run without I/O."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import msgspec

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import FitError
from eigenhouse.tasks.models.base import METHOD_VERSION, Model, ModelOutput, RowScorer
from eigenhouse.tasks.models.compatibility import DEFAULTS, validate_options
from eigenhouse.tasks.models.context import FitContext, create_fit_context, create_scoring_context
from eigenhouse.tasks.models.registry import get_enabled_models
from eigenhouse.tasks.models.stored_fit import StoredFit
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.warehouse.results import FitRecord, FitResult

# The options that determine the prepared values, which new rows must share with the fit that scores them.
INHERITED_OPTIONS = (
    "transform",
    "frequency",
    "max_gap_days",
    "multiply",
    "cap",
    "unit",
    "curve",
    "curve_rate",
)


@dataclass(frozen=True)
class Provenance:
    """The columns of `fits` that record where a fit's input came from."""

    is_adhoc: bool | None = None
    source: str | None = None
    input_run_id: str | None = None


@dataclass
class FitJob:
    """Everything that one fit needs.

    Attributes:
        previous: The analysis's stored fit, which signs, cluster ids and rolling windows follow.
        reference: The fit that `score_on` names. If set, the job scores its rows and fits nothing.
    """

    name: str
    options: Options
    dataset: PreparedDataset
    previous: StoredFit | None = None
    reference: StoredFit | None = None
    provenance: Provenance = Provenance()

    @cached_property
    def settings_json(self) -> str:
        """The options, as stored in `fits.settings`."""
        return msgspec.json.encode(self.options).decode()

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 hash of the method version, options, dataset and reference fit."""
        # Only non-default options are hashed, so that a release with a new option refits nothing.
        defaults = type(self.options)()
        non_default_options = [
            (name, value)
            for name, value in msgspec.structs.asdict(self.options).items()
            if value != getattr(defaults, name)
        ]
        reference_fit_id = self.reference.record.fit_id if self.reference else None
        parts = (METHOD_VERSION, non_default_options, self.dataset.compute_digest(), reference_fit_id)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @cached_property
    def context(self) -> FitContext:
        """The state that the models share. The first access fits the PCA and can raise `FitError`."""
        return create_fit_context(self.dataset, self.options, self.previous)

    @property
    def is_deferrable(self) -> bool:
        """Whether the options request nothing that can fail after the PCA, so that `fit` can wait until needed."""
        options = self.options
        if self.reference or options.periods or options.rotate_components != "none":
            return False
        models = get_enabled_models(options, self.dataset).values()
        return all(model.is_enabled(DEFAULTS, self.dataset) for model in models)

    def fit(self) -> FitResult:
        """Fit every enabled model, or score the rows on `reference`.

        Raises:
            FitError: A model cannot be fitted to the dataset.
            InputError: The dataset lacks a variable of `reference`.
            SettingsError: A model's option is invalid for the dataset.
        """
        options = self.reference.options if self.reference else self.options
        models = list(get_enabled_models(options, self.dataset).values())
        with ThreadPoolExecutor(1) as pool:  # hashes a large dataset on another core
            fingerprint = pool.submit(lambda: self.fingerprint)
            output = self._score_rows(models, self.reference) if self.reference else self._fit_models(models)
        record = FitRecord(
            settings=self.settings_json,
            fingerprint=fingerprint.result(),
            notes="\n".join(output.notes) or None,
            is_adhoc=self.provenance.is_adhoc,
            source=self.provenance.source,
            input_run_id=self.provenance.input_run_id,
            **output.fit_fields,
        )
        self.dataset.release_unused_memory()
        declarations = {table.name: table for model in models for table in model.tables}
        return FitResult(
            record, output.concat_tables(), output.outdated_windows, tuple(declarations.values())
        )

    def _fit_models(self, models: list[Model]) -> ModelOutput:
        merged_output = ModelOutput()
        for model in models:
            output = model.fit(self.context)
            if estimator := output.loading_estimator:
                self.context.loading_estimators[estimator.model_label] = estimator
            merged_output.merge(output)
        return merged_output

    def _score_rows(self, models: list[Model], reference: StoredFit) -> ModelOutput:
        context, merged_output = create_scoring_context(self.dataset, reference), ModelOutput()
        for model in models:
            if isinstance(model, RowScorer):
                merged_output.merge(model.score_rows(context))
        return merged_output


def create_fit_job(
    name: str, options: Options, read_input: Callable[[Options], AnalysisInput], reference: StoredFit | None
) -> FitJob:
    """Read and prepare the input of the analysis `name`. With a `reference`, prepare it as that fit's was.

    Raises:
        FitError: `reference` has only scores, or no variable has data.
        InputError: The input cannot be read or prepared.
        SettingsError: An option is invalid for the input.
    """
    validate_options(options)
    if reference:
        options = _derive_scoring_options(options, reference)
    dataset = prepare_dataset(read_input(options), options)
    dataset.release_unused_memory()
    return FitJob(name, options, dataset, reference=reference)


def _derive_scoring_options(options: Options, reference: StoredFit) -> Options:
    if not reference.weights.size:
        raise FitError(
            f"`score_on` names {options.score_on!r}, which has scores but no fit of its own. "
            "Name the analysis that it was scored on."
        )
    fitted = reference.options
    if fitted.matrix:
        raise FitError(
            f"Rows cannot be scored on {reference.record.analysis!r}: it was fitted with `matrix`, so it has no means."
        )
    return msgspec.structs.replace(
        options,
        columns=reference.variable_names,
        missing="drop",
        align=fitted.align and fitted.missing == "drop",
        na_values=options.na_values or fitted.na_values,
        yield_type=options.yield_type or fitted.yield_type,
        compounding=options.compounding or fitted.compounding,
        **{name: getattr(fitted, name) for name in INHERITED_OPTIONS},
    )
