"""The process-wide tuning of commands."""

import subprocess
import sys

SCRIPT = """
import sys
from eigenhouse.imports import defer_unused_submodules
defer_unused_submodules()
import numpy, scipy.special
print("unittest" in sys.modules, "numpy.f2py.f2py2e" in sys.modules)
numpy.testing.assert_equal(1, 1)
print("unittest" in sys.modules)
"""


def test_scipy_does_not_load_the_deferred_modules_and_they_still_work():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.splitlines() == ["False False", "True"]


THREAD_COUNT_SCRIPT = """
import atexit, pyarrow
from eigenhouse.cli.startup import preload_modules
pyarrow.set_cpu_count(3)
preload_modules("json", "no_such_module")
atexit.register(lambda: print(pyarrow.cpu_count()))
"""


def test_arrow_regains_its_threads_even_if_an_import_fails():
    assert subprocess.check_output([sys.executable, "-c", THREAD_COUNT_SCRIPT], text=True) == "3\n"
