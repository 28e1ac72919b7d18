"""Process supervision: the Prefect server, the runners, and the lifecycle of `run`, `demo` and `serve`.

Prefect reads its settings from the environment on import, so the modules that set them import it lazily.
"""
