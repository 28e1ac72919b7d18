"""Enforces the import table of docs/architecture.md and the declared dependencies."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.shared_data import ROOT

SHARED_MODULES = ("errors", "arrays", "clock", "concurrency", "imports", "progress")
PIPELINE_DEPENDENCIES = (
    "tasks.sources",
    "tasks.models",
    "tasks.preprocessing",
    "tasks.readers",
    "warehouse",
    "configs",
)
INTERFACE_DEPENDENCIES = ("text", "tasks.pipeline", "tasks.report", *PIPELINE_DEPENDENCIES)
# The prefixes, after `eigenhouse.`, that each package may import besides itself and SHARED_MODULES.
ALLOWED_IMPORTS = {
    "cli": ("flows", "tasks.demo", *INTERFACE_DEPENDENCIES),
    "api": INTERFACE_DEPENDENCIES,
    "estimators": ("tasks.models", "tasks.readers.analysis_input", "configs"),
    "progress": (),
    "text": ("warehouse.results",),
    "flows": (
        "tasks.pipeline",
        "tasks.report",
        "tasks.demo",
        "tasks.sources",
        "tasks.models.job",
        "warehouse",
        "configs",
    ),
    "tasks.demo": ("tasks.sources", "tasks.readers", "warehouse.connection", "configs"),
    "tasks.report": (
        "tasks.pipeline.status",
        "tasks.sources.base",
        "tasks.sources.registry",
        "warehouse",
        "configs",
    ),
    "tasks.pipeline": PIPELINE_DEPENDENCIES,
    "tasks.sources": (
        "tasks.readers",
        "warehouse.staging",
        "warehouse.schema",
        "warehouse.connection",
        "warehouse.filesystem",
        "configs",
    ),
    "tasks.models": (
        "tasks.preprocessing",
        "tasks.readers.analysis_input",
        "tasks.readers.inference.tenors",
        "tasks.stats",
        "warehouse.schema",
        "warehouse.results",
        "warehouse.connection",
        "configs",
    ),
    "tasks.preprocessing": ("tasks.readers", "tasks.stats", "configs"),
    "tasks.readers": ("configs",),
    "tasks.stats": (),
    "warehouse": ("configs",),
    "configs": (),
}
FORBIDDEN_LIBRARIES = {
    "tasks.stats": ("duckdb", "plotly", "pathlib"),
    "warehouse": ("scipy", "requests"),
    "configs": ("duckdb", "numpy", "pandas"),
}


def list_imports(package):
    """Return the qualified name of everything that `eigenhouse.<package>` imports."""
    location = ROOT.joinpath("eigenhouse", *package.split("."))
    paths = list(location.rglob("*.py")) if location.is_dir() else [location.with_suffix(".py")]
    names = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert names
    return names


def select_by_prefix(names, prefixes):
    return {name for name in names if f"{name}.".startswith(tuple(f"{prefix}." for prefix in prefixes))}


def normalize_distribution(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_package_imports_only_allowed_packages(package):
    imports = select_by_prefix(list_imports(package), ["eigenhouse"])
    allowed = [f"eigenhouse.{name}" for name in (package, *SHARED_MODULES, *ALLOWED_IMPORTS[package])]
    assert imports - select_by_prefix(imports, allowed) == set()


@pytest.mark.parametrize("package", sorted(ALLOWED_IMPORTS.keys() - {"flows"}))
def test_package_imports_no_forbidden_library(package):
    forbidden = ("prefect", *FORBIDDEN_LIBRARIES.get(package, ()))
    assert select_by_prefix(list_imports(package), forbidden) == set()


def test_every_module_in_tasks_belongs_to_a_listed_package():
    modules = {f"tasks.{path.relative_to(ROOT / 'tasks').parts[0]}" for path in ROOT.glob("tasks/**/*.py")}
    assert modules - ALLOWED_IMPORTS.keys() == {"tasks.__init__.py"}


def test_imported_libraries_equal_declared_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("yahoo", "dask", "sklearn")]
    declared = {
        normalize_distribution(name) for group in (project["dependencies"], *extras) for name in group
    }
    modules = {name.partition(".")[0] for package in ALLOWED_IMPORTS for name in list_imports(package)}
    distributions = packages_distributions()
    imported = {
        normalize_distribution(distributions[module][0])
        for module in modules - sys.stdlib_module_names - {"eigenhouse"}
    }
    assert imported | {"tzdata"} == declared  # zoneinfo reads tzdata


def test_no_private_name_of_a_library_is_imported():
    imports = {name for package in ALLOWED_IMPORTS for name in list_imports(package)}
    assert {name for name in imports if re.search(r"\._(?!_)", name)} == set()
