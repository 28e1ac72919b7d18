"""The models. Each takes a prepared dataset and options, and returns rows of its result tables."""
