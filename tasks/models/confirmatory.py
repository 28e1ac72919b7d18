"""Confirmatory factor analysis."""

import numpy as np

from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import build_long_table, build_table
from eigenhouse.tasks.preprocessing.columns import find_column
from eigenhouse.tasks.stats.factors.confirmatory import fit_confirmatory
from eigenhouse.warehouse.schema.factors import CFA_CORRELATIONS, CFA_LOADINGS, CFA_MODELS, CFA_VARIABLES

TABLES = (CFA_MODELS, CFA_LOADINGS, CFA_VARIABLES, CFA_CORRELATIONS)

TEST_COLUMNS = ("chi_square", "p_value", "rmsea", "tli", "cfi", "bic")  # all derive from the χ² statistic


def fit_model(context: FitContext) -> ModelOutput:
    """Fit the loading pattern in `confirm`. As in lavaan, only the variables that it lists are used.

    Raises:
        SettingsError: `confirm` lists a name that is not an active variable.
        FitError: The model is not identified or cannot be fitted.
    """
    all_names, output = context.dataset.variable_names, ModelOutput()
    indicators = {
        factor: {find_column(all_names, name, "confirm") for name in listed_names}
        for factor, listed_names in context.options.confirm.items()
    }
    indices = [i for i, name in enumerate(all_names) if any(name in group for group in indicators.values())]
    names, factors = [all_names[index] for index in indices], list(indicators)
    pattern = np.array([[name in indicators[factor] for factor in factors] for name in names])
    pattern = pattern.reshape(-1, len(factors))
    moments = context.pca.moments
    covariance = moments.covariance[np.ix_(indices, indices)]
    fit = fit_confirmatory(covariance, moments.sample_size, pattern, names, factors)
    if not fit.is_admissible:
        output.notes.append(
            "The confirmatory solution is improper: it has a negative variance or an invalid factor correlation."
        )
    test_columns = {
        name: getattr(fit, name) if moments.supports_chi_square else None for name in TEST_COLUMNS
    }
    output.add_rows(
        CFA_MODELS,
        build_table(**test_columns, dof=fit.dof, srmr=fit.srmr).select(CFA_MODELS.column_names[2:]),
    )
    loadings = build_long_table(
        {"variable": names},
        {"factor": factors},
        loading=fit.loadings,
        estimate=fit.raw_loadings,
        std_error=np.where(moments.supports_chi_square, fit.standard_errors, np.nan),
    )
    output.add_rows(CFA_LOADINGS, loadings.filter(pattern.ravel(order="F")))
    # A negative uniqueness is reported, as in lavaan, but the communality is capped at 1.
    communalities = np.minimum(1 - fit.uniquenesses, 1)
    output.add_rows(
        CFA_VARIABLES,
        build_table(
            variable=names, uniqueness=fit.uniquenesses, communality=communalities, is_heywood=fit.is_heywood
        ),
    )
    output.add_rows(
        CFA_CORRELATIONS,
        build_long_table({"other_factor": factors}, {"factor": factors}, correlation=fit.correlations),
    )
    return output
