"""The pandas and scikit-learn equivalent of `analyse`: `python peer_script.py CSV DATABASE ENGINE`."""

import sys

import duckdb
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

COMPONENT_COUNT = 3

path, database, engine = sys.argv[1:]
table = pd.read_csv(path, engine=engine).dropna()
scaled = ((table - table.mean()) / table.std()).to_numpy()
pca = PCA().fit(scaled)
scores, eigenvalues = pca.transform(scaled), pca.explained_variance_
components = np.arange(1, len(eigenvalues) + 1)
results = {
    "pca_components": {
        "component": components,
        "eigenvalue": eigenvalues,
        "variance_share": pca.explained_variance_ratio_,
    },
    "pca_loadings": {
        "component": np.repeat(components, table.shape[1]),
        "variable": np.tile(table.columns, len(components)),
        "weight": pca.components_.ravel(),
    },
    "analysis_observations": {
        "observation": np.arange(1, len(table) + 1),
        **table,
        **{f"pc{number}": scores[:, number - 1] for number in components[:COMPONENT_COUNT]},
        "distance": np.linalg.norm(scaled, axis=1),
        "mahalanobis_d2": (scores**2 / eigenvalues).sum(axis=1),
    },
}
with duckdb.connect(database) as connection:
    for name, columns in results.items():
        connection.from_df(pd.DataFrame(columns)).create(name)
    connection.execute(r"""
        CREATE VIEW pca_scores AS
        UNPIVOT analysis_observations ON COLUMNS('^pc(\d+)$') AS '\1' INTO NAME component VALUE score""")
