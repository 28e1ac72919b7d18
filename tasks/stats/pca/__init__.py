"""Principal component analysis and the methods that build on a fitted PCA."""
