"""The use cases that commands and flows share: load, plan, fit, remove and status."""
