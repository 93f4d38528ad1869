import io
import itertools
import logging
import sys

import pytest

from sar_runtime import progress
from sar_runtime.cli.messages import showing_messages


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def work(monkeypatch):
    """Do twenty steps of this many seconds each, and return what stderr got."""

    def run(stream, seconds):
        clock = itertools.count(0, seconds)
        now = [next(clock)]
        monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setenv("TERM", "xterm")
        with showing_messages():
            for step in progress.track("[red]set\x07", range(20)):
                now[0] = next(clock)
                if step == 10:
                    logging.getLogger("sar_train").warning("mind [this]")
        return stream.getvalue()

    return run


def test_elsewhere_there_is_a_plain_line_every_five_seconds(work):
    lines = work(io.StringIO(), 1).splitlines()
    assert lines[0] == r"[red]set\x07 5/20  15 s left"
    assert (len(lines), lines[2]) == (5, "warning: mind [this]")


def test_a_terminal_gets_a_bar_that_leaves_the_messages(work):
    shown = work(Terminal(), 1)
    assert all(part in shown for part in ("━", r"[red]set\x07", "warning: mind [this]\n"))
    assert "s left" not in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l"), "the cursor is back"


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_short_work_shows_nothing(work, stream):
    assert work(stream(), 0.001) == "warning: mind [this]\n"
