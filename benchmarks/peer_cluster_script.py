"""The pandas and scikit-learn equivalent of `analyse --clusters`: `python peer_cluster_script.py CSV DATABASE K`."""

import sys

import duckdb
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

path, database, cluster_count = sys.argv[1:]
table = pd.read_csv(path, engine="pyarrow").dropna()
scaled = ((table - table.mean()) / table.std()).to_numpy()
kmeans = KMeans(int(cluster_count), n_init=10, random_state=0).fit(scaled)
scores = pd.DataFrame(PCA(3).fit_transform(scaled)).add_prefix("pc")
with duckdb.connect(database) as connection:
    connection.from_df(table.join(scores).assign(cluster=kmeans.labels_ + 1)).create("cluster_assignments")
    connection.from_df(pd.DataFrame({"total_within_ss": [kmeans.inertia_]})).create("cluster_models")
