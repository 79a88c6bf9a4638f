"""The working tree as pip would get it."""

import shutil

import pytest
from tools import ROOT, build, run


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
