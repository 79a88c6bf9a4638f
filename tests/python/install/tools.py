"""What the install tests share."""

import re
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
VERSION = re.search(r'GPUMAP_VERSION "(.*)"', (ROOT / "ext/gpumap.h").read_text())[1]

# job.sql gives gpumap's count, then plain SQLite's.
JOB = (HERE / "job.sql").read_text()
ANSWER = f"{VERSION}|33333|33333\n"


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
