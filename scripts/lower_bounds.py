"""Run the tests with every dependency at the lower bound that pyproject.toml states.

python scripts/lower_bounds.py [--venv DIR] [PYTEST ARGUMENT...]

Run it with the oldest supported Python. The environment is built in a scratch folder, or kept in DIR for another run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_FOR_TESTS = ("crossbandit", "import-linter", "mypy", "ruff")


def lowest_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [extra for name, extra in project["optional-dependencies"].items() if name != "peers"]
    requirements = [requirement for group in (project["dependencies"], *extras) for requirement in group]
    return [
        requirement.replace(">=", "==") for requirement in requirements if not requirement.startswith(NOT_FOR_TESTS)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--venv", type=Path, metavar="DIR")
    options, for_pytest = parser.parse_known_args()
    # A PYTHONPATH could bring in newer packages.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.venv or Path(scratch)).resolve()
        venv.create(folder, with_pip=True)
        python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        install = ["pip", "install", "--quiet", "--prefer-binary", *lowest_requirements(), "--editable", ROOT]
        for module in (install, ["pytest", "-q", *for_pytest]):
            if status := subprocess.run([python, "-m", *module], cwd=ROOT, env=environment).returncode:
                sys.exit(status)


if __name__ == "__main__":
    main()
