"""k-means clustering and silhouette widths."""
