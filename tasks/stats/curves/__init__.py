"""Term-structure arithmetic: bootstrapping and parametric curves."""
