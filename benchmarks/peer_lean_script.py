"""The Polars, numpy and DuckDB equivalent of `analyse`: `python peer_lean_script.py CSV DATABASE`."""

import sys

import duckdb
import numpy as np
import polars as pl

COMPONENT_COUNT = 3

path, database = sys.argv[1:]
table = pl.read_csv(path).drop_nulls()
scaled = table.to_numpy(writable=True)
scaled -= scaled.mean(axis=0)
scaled /= scaled.std(axis=0, ddof=1)
eigenvalues, weights = np.linalg.eigh(scaled.T @ scaled / (len(scaled) - 1))
eigenvalues, weights = eigenvalues[::-1], np.ascontiguousarray(weights[:, ::-1])
scores, components = scaled @ weights, np.arange(1, len(eigenvalues) + 1)
results = {
    "pca_components": pl.DataFrame({"component": components, "eigenvalue": eigenvalues}),
    "pca_loadings": pl.DataFrame(
        {
            "component": np.repeat(components, table.width),
            "variable": table.columns * len(components),
            "weight": weights.T.ravel(),
        }
    ),
    "analysis_observations": table.with_row_index("observation", 1).with_columns(
        **{f"pc{number}": scores[:, number - 1] for number in components[:COMPONENT_COUNT]},
        distance=np.sqrt(np.einsum("ij,ij->i", scaled, scaled)),
        mahalanobis_d2=np.square(scores) @ (1 / eigenvalues),
    ),
}
with duckdb.connect(database) as connection:
    for name, rows in results.items():
        connection.from_arrow(rows.to_arrow()).create(name)
    connection.execute(r"""
        CREATE VIEW pca_scores AS
        UNPIVOT analysis_observations ON COLUMNS('^pc(\d+)$') AS '\1' INTO NAME component VALUE score""")
