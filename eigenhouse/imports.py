"""Shortens the import of scipy. Only commands call this, because it affects the whole process."""

import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

# scipy reads every attribute of numpy, which imports these and, if it is installed, pytest.
UNUSED_SUBMODULES = ("numpy.testing", "numpy.f2py")


def defer_unused_submodules() -> None:
    """Import numpy, and make each of `UNUSED_SUBMODULES` load on first use."""
    for name in UNUSED_SUBMODULES:
        _register_lazy_submodule(name)


def _register_lazy_submodule(name: str) -> None:
    """Bind the submodule `name` to its package, and execute it only when one of its attributes is read."""
    if name in sys.modules or (spec := find_spec(name)) is None or spec.loader is None:
        return
    spec.loader = LazyLoader(spec.loader)
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    package_name, _, attribute_name = name.rpartition(".")
    setattr(sys.modules[package_name], attribute_name, module)
