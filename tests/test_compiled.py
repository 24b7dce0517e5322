"""The cache of machine code, which must not outlive an edit to anything that a kernel was built from."""

import ast
import os
import shutil
import subprocess
import sys

from ids_plugin import compiled
from tests.test_layers import PACKAGE

SOURCES = {
    "__init__.py": "",
    "unrelated.py": "",
    "first.py": "VALUE = 1",
    "deep.py": "VALUE = 20",
    "second.py": "from ids_plugin.deep import VALUE",
    "total.py": """
from ids_plugin import first, second
from ids_plugin.compiled import kernel

@kernel
def total():
    return first.VALUE + second.VALUE

print(total(), "cached" if total.stats.cache_hits else "compiled")
""",
}


def test_an_edit_to_an_indirect_import_compiles_again_and_another_does_not(tmp_path):
    (package := tmp_path / "ids_plugin").mkdir()
    shutil.copy(compiled.__file__, package)

    def run(edits):
        for name, text in edits.items():
            (package / name).write_text(text)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", "import ids_plugin.total"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert run(SOURCES) == "21 compiled"
    assert run({"unrelated.py": "VALUE = 2"}) == "21 cached"
    assert run({"deep.py": "VALUE = 30"}) == "31 compiled"


def test_every_import_in_the_package_is_of_a_form_that_is_followed():
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        wanted = set()
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                wanted |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
            elif isinstance(node, ast.Import):
                wanted |= {each.name for each in node.names}
        assert set(filter(compiled._source, wanted)) <= set(compiled._imports(module)), module
