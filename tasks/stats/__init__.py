"""Numerical methods: numpy arrays in, frozen dataclasses out. No database, file or plotting code."""
