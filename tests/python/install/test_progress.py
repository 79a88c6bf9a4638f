"""The command's progress line, on a terminal and off one."""

import os
import pty
import select
import signal
import time

import pytest
from tools import ROOT

ENDLESS = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
ERASE = b"\033[K"
PATIENCE = 60  # Seconds after which the command is taken to hang.


class Terminal:
    """Runs a line of sh, in which $0 is the command, on a terminal of its own."""

    def __init__(self, line, folder, kind="xterm"):
        command = ROOT / os.environ["BUILD"] / "gpumap-shell"
        settings = {"GPUMAP_SQLITE3": os.environ["SQLITE3"], "TERM": kind, "HOME": str(folder)}
        self.shown = b""
        self.process, self.screen = pty.fork()
        if not self.process:
            os.chdir(folder)
            os.execve("/bin/sh", ["sh", "-c", line, command], os.environ | settings)

    def read_until(self, text=None):
        """With no text, reads to the end."""
        while text is None or text not in self.shown:
            if not select.select([self.screen], [], [], PATIENCE)[0]:
                os.killpg(self.process, signal.SIGKILL)
                pytest.fail(f"nothing came after {self.shown}")
            try:
                self.shown += os.read(self.screen, 4096)
            except OSError:
                assert text is None, self.shown
                return

    def interrupt(self):
        os.write(self.screen, b"\3")
        return self.finish()

    def finish(self):
        self.read_until()
        os.waitpid(self.process, 0)
        os.close(self.screen)
        return self.shown


def test_a_slow_statement_has_a_line_that_is_erased_before_what_follows(tmp_path):
    terminal = Terminal(f'exec "$0" :memory: "{ENDLESS}"', tmp_path)
    terminal.read_until(b"SQLite is working: 2 s")
    after_last_line = terminal.interrupt().rpartition(b"\0338")[2]
    assert after_last_line.index(ERASE) < after_last_line.index(b"interrupted")


def test_the_line_says_when_the_work_is_gpumap_s(tmp_path):
    sql = f"CREATE TABLE t AS SELECT 1 AS k; SELECT * FROM t WHERE k IN ({ENDLESS})"
    terminal = Terminal(f'GPUMAP_REWRITE=always exec "$0" shop.db "{sql}"', tmp_path)
    terminal.read_until(b"gpumap is working: 1 s")
    assert b"interrupted" in terminal.interrupt()


def test_waiting_for_input_is_not_work(tmp_path):
    line = '{ echo "SELECT 7;"; sleep 2; echo "SELECT 8;"; } | "$0"'
    assert Terminal(line, tmp_path).finish() == b"7\r\n8\r\n"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("", "| cat", "xterm"),
        ("", "> output", "xterm"),
        ("", "2> errors", "xterm"),
        ("'.output |cat'", "", "xterm"),
        ("", "", "dumb"),
    ],
)
def test_there_is_no_line_unless_the_terminal_is_the_command_s(tmp_path, before, after, kind):
    line = f'"$0" :memory: ".system echo begun >/dev/tty" {before} "{ENDLESS}" {after}'
    terminal = Terminal(line, tmp_path, kind)
    terminal.read_until(b"begun")
    time.sleep(2)
    shown = terminal.interrupt() + b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"working" not in shown
