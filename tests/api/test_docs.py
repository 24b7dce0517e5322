import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import ids_plugin
from ids_plugin.synthetic.demo import write_demo

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def run(code, folder=None):
    """In a process of its own, since NFStreamer forks and pins its caller to a CPU."""
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_examples_run(tmp_path):
    write_demo(tmp_path / "demo.pcap")
    assert "port_scan" in run("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), tmp_path)
    assert "SYN flood" in (tmp_path / "report.html").read_text()


def test_every_name_is_there_and_documented():
    for name in ids_plugin.__all__:
        assert getattr(ids_plugin, name).__doc__
        assert f"`{name}" in PAGE
    assert not hasattr(ids_plugin, "no_such_name")


def test_no_module_would_shadow_a_name():
    assert not {module.name for module in pkgutil.iter_modules(ids_plugin.__path__)} & set(ids_plugin.__all__)


def test_importing_the_package_loads_no_library():
    loaded = run("import sys, ids_plugin; print(*sys.modules)").split()
    assert not {"numpy", "numba", "pandas", "pydantic", "sklearn", "jinja2", "click"} & set(loaded)
