"""The entry point of a flow run that `serve` starts: `python -m prefect.engine`, kept off any proxy."""

import runpy

from eigenhouse.flows.runtime.proxies import bypass_proxies

if __name__ == "__main__":
    bypass_proxies()
    runpy.run_module("prefect.engine", run_name="__main__", alter_sys=True)
