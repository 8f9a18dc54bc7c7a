import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import convloom
from tests.designs import every_kernel

ROOT = Path(__file__).resolve().parents[1]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def missing(reason):
    """Skip for want of something outside the repository. CI has everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip")
    pytest.skip(reason)


def program(name, variable):
    """A program on PATH, or where an environment variable points."""
    return shutil.which(os.environ.get(variable, name)) or missing(
        f"{name} is not installed (or set {variable})"
    )


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "cases").is_dir():
        missing("the real models and data are not in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONVLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def amd_headers():
    folder = os.environ.get("CONVLOOM_AMD_HEADERS", "")
    if not Path(folder, "ap_int.h").is_file():
        missing("CONVLOOM_AMD_HEADERS does not name a folder with AMD's ap_int.h")
    return Path(folder)


@pytest.fixture(scope="session")
def examples(tmp_path_factory, private_cache):
    """Built folders by name: each project under projects/, and a small design with every kernel."""
    folder = tmp_path_factory.mktemp("examples")
    projects = {
        path.parent.name: convloom.load(path) for path in sorted(ROOT.glob("projects/*/project.yaml"))
    }
    projects["every_kernel"] = every_kernel(folder)
    return {name: convloom.build(project, folder / name).folder for name, project in projects.items()}
