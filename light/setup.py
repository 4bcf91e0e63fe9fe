"""Builds the light distribution from the folder above, whose pyproject.toml has the one list of dependencies.

pip lets two distributions own one file, and deletes it with either. So this one keeps its copy of the package in a
folder of its own, which a .pth file puts on the path after site-packages. Where both are installed, the whole one wins.
"""

import re
import sys
from pathlib import Path
from runpy import run_path
from typing import Any

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT, PACKAGE = Path(__file__).resolve().parents[1], "laddernmt_fairseq"
if not (ROOT / PACKAGE).is_dir():
    sys.exit("The light distribution needs the whole source around it: in a clone, run `pip wheel --no-deps ./light`.")
WHOLE = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
INSTALLATION = run_path(str(ROOT / PACKAGE / "base" / "installation.py"))
FOLDER = INSTALLATION["LIGHT_FOLDER"]


def name_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def requirements() -> dict[str, Any]:
    """Return the whole distribution's requirements for translating and serving. The larger engines are extras."""
    extras, light_extras = WHOLE["project"]["optional-dependencies"], INSTALLATION["LIGHT_EXTRAS"]
    needed = [*WHOLE["project"]["dependencies"], *extras["serve"]]
    engines = [each for extra in light_extras.values() for each in extras[extra] if name_of(each) in light_extras]
    return {
        "install_requires": [each for each in needed if name_of(each) not in INSTALLATION["WHOLE_ONLY"]],
        "extras_require": {light_extras[name_of(each)]: [each] for each in engines},
    }


class BuildWithPathFile(build_py):
    def run(self) -> None:
        super().run()
        Path(self.build_lib, f"{FOLDER}.pth").write_text(f"{FOLDER}\n", encoding="utf-8")
        self.copy_file(str(ROOT / "LICENSE"), str(Path(self.build_lib, FOLDER, "LICENSE")))


if __name__ == "__main__":
    package_data = WHOLE["tool"]["setuptools"]["package-data"]
    setup(
        version=run_path(str(ROOT / PACKAGE / "base" / "release.py"))["__version__"],
        python_requires=WHOLE["project"]["requires-python"],
        packages=[f"{FOLDER}.{name}" for name in find_packages(str(ROOT), include=[f"{PACKAGE}*"])],
        package_dir={f"{FOLDER}.{PACKAGE}": f"../{PACKAGE}"},
        package_data={f"{FOLDER}.{name}": patterns for name, patterns in package_data.items()},
        ext_modules=run_path(str(ROOT / "setup.py"))["engine"](ROOT, f"{FOLDER}.{PACKAGE}"),
        cmdclass={"build_py": BuildWithPathFile},
        **requirements(),
    )
