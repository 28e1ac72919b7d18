"""The Python API: DataFrames in, DataFrames out. `eigenhouse` exports its public names."""
