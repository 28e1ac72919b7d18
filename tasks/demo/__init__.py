"""The demo: seeded synthetic data, its input files and its separate home."""
