"""Orthogonal and oblique rotation of factors and principal components."""
