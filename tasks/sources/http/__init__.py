"""The HTTP client that all sources share: session, retries, limits and response cache."""
