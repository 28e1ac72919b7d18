"""Data sources: the `Source` interface, its registry, and a fetcher and parser per publisher."""
