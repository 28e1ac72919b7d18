"""Prefect flows, deployments and notifications. No other package imports Prefect."""
