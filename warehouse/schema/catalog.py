"""Every built-in relation, in the order of the data dictionary, which is also the order of creation."""

from eigenhouse.warehouse.schema import (
    clusters,
    curve,
    curve_models,
    factors,
    fits,
    groups,
    history,
    music,
    pca,
    portfolios,
    risk,
    runs,
    scalars,
    sources,
    trades,
    uncertainty,
)
from eigenhouse.warehouse.schema.relations import DerivedRelation, Relation, Table

SECTIONS: dict[str, tuple[Relation, ...]] = {
    "Sources": sources.RELATIONS,
    "Runs and datasets": runs.RELATIONS,
    "Fits and their input": fits.RELATIONS,
    "Principal components": pca.RELATIONS,
    "Factor analysis": factors.RELATIONS,
    "Clusters": clusters.RELATIONS,
    "Groups": groups.RELATIONS,
    "Uncertainty": uncertainty.RELATIONS,
    "Rolling windows, periods and history": history.RELATIONS,
    "Scalar macros": scalars.RELATIONS,
    "Curve models": curve_models.RELATIONS,
    "Yield curve": curve.RELATIONS,
    "Trades": trades.RELATIONS,
    "Risk": risk.RELATIONS,
    "Portfolios": portfolios.RELATIONS,
    "Music": music.RELATIONS,
}
_RELATIONS = [relation for section in SECTIONS.values() for relation in section]

RELATION_NAMES = frozenset(relation.name for relation in _RELATIONS)
TABLES = {relation.name: relation for relation in _RELATIONS if isinstance(relation, Table)}
DERIVED_RELATIONS = [relation for relation in _RELATIONS if isinstance(relation, DerivedRelation)]
