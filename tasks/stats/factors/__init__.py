"""Exploratory and confirmatory factor analysis."""
