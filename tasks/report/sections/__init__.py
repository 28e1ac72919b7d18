"""The cards of an analysis page. `registry` assigns each card builder to a section."""
