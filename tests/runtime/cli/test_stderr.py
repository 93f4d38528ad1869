import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from sar_runtime.cli import stderr

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
RUNTIME = "from sar_runtime.cli import main, stderr; stderr.PATIENCE = 0.2; main()"
CHATTY = """
import click
from sar_runtime.cli.console import Command, say

@click.command(cls=Command)
def main():
    for index in range(3000):
        say(f"{index:050}")
        if index % 1000 == 999:
            print(index, flush=True)

main()
"""


@pytest.fixture(params=["full disk", "full pipe", "non-blocking", "broken pipe", "closed"])
def unusable(request):
    """Arguments of subprocess.run for a stderr that takes nothing."""
    if request.param == "closed":
        yield {"preexec_fn": lambda: os.close(2)}
        return
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb"), open("/dev/full", "wb") as full:  # noqa: PTH123
        os.set_blocking(writing, False)
        with suppress(BlockingIOError):
            while True:
                os.write(writing, b"x" * 4096)
        os.set_blocking(writing, request.param != "non-blocking")
        if request.param == "broken pipe":
            source.close()
        yield {"stderr": full if request.param == "full disk" else writing}


def test_results_and_exit_codes_do_not_depend_on_stderr(unusable, tiny, png, tmp_path):
    def infer(*arguments, stdin=b""):
        command = [sys.executable, "-c", RUNTIME, "infer", tiny, "--format", "jsonl", *arguments]
        done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, timeout=60, **unusable)
        return done.returncode, len(done.stdout.splitlines())

    unknown = bytes(png(tmp_path / "a.png", 5)) + b"\n"  # enough of them bring a warning
    assert infer("-", "--status", "0.001", stdin=unknown * 300) == (0, 300)
    assert infer(tmp_path / "missing.png") == (1, 1)
    assert infer("--no-such-option") == (2, 0)


def test_a_late_reader_gets_every_message_and_results_do_not_wait_for_it():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CHATTY], **pipes) as process:
        assert [int(process.stdout.readline()) for _ in range(3)] == [999, 1999, 2999]
        time.sleep(0.5)
        assert list(map(int, process.stderr)) == list(range(3000))
    assert process.returncode == 0


def test_messages_keep_their_place_among_results_in_one_stream():
    lines = subprocess.check_output(
        [sys.executable, "-c", CHATTY], stderr=subprocess.STDOUT
    ).split()
    assert [index for index, line in enumerate(lines) if len(line) < 50] == [1000, 2001, 3002]


def relayed(count, wait):
    """What arrives of `count` messages. `wait` delays each write, until the event is set."""
    taken, sent = [], threading.Event()

    def write(data):
        wait(sent)
        taken.append(data)
        return len(data)

    relay = stderr.Relay(SimpleNamespace(write=write))
    for index in range(count):
        relay.write(b"%d" % index)
    sent.set()
    while b"%d" % (count - 1) not in taken:
        time.sleep(0.01)
    return taken


def test_a_slow_reader_loses_nothing_past_the_backlog(monkeypatch):
    monkeypatch.setattr(stderr, "BACKLOG", 5)
    assert list(map(int, relayed(50, lambda sent: sent.wait(0.002)))) == list(range(50))


def test_a_stopped_reader_gets_the_latest_messages_and_a_count_of_the_rest(monkeypatch):
    monkeypatch.setattr(stderr, "BACKLOG", 3)
    monkeypatch.setattr(stderr, "PATIENCE", 0.3)
    taken = relayed(50, threading.Event.wait)
    assert taken == [b"0", b"warning: 47 messages were lost: stderr was full\n", b"48", b"49"]
