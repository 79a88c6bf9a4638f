"""The working tree as `make install` leaves it, and as pip would get it."""

import shutil

import pytest
from tools import ROOT, build, make, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    make("install", stage)
    return stage / "opt/gpu map"


@pytest.fixture(scope="session")
def gpumap(tmp_path_factory):
    """The command, in a folder whose name LD_PRELOAD can hold."""
    stage = tmp_path_factory.mktemp("stage")
    make("install", stage, "/usr/local")
    return stage / "usr/local/bin/gpumap"


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree, committed to a new repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    return build(repository, tmp_path_factory.mktemp("wheel"), "--wheel")
