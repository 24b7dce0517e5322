import os
import subprocess
import sys

from ids_plugin.detect.bundle import shipped_models


def test_the_wheel_runs_outside_the_checkout_with_its_models(pytestconfig, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*pip, pytestconfig.rootpath], check=True, capture_output=True)
    program = "from ids_plugin.detect.bundle import *; print(*(each for each in shipped_models().values()))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert found.split() == [str(tmp_path / "site/ids_plugin/models" / name) for name in shipped_models()]
    sources = pytestconfig.rootpath / "ids_plugin"
    wanted = [path.relative_to(sources) for path in sources.rglob("*.*") if "__pycache__" not in path.parts]
    assert not [path for path in wanted if not (tmp_path / "site/ids_plugin" / path).exists()]


def test_the_shipped_models_stay_small():
    sizes = [path.stat().st_size for folder in shipped_models().values() for path in folder.iterdir()]
    assert 0 < sum(sizes) < 30e6
