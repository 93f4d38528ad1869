"""Scan an archive of scenes on a Dask cluster, and print each target as a JSON line.

    pip install 'dask[distributed]'
    python examples/scan_archive.py model.onnx archive/ --workers 4 > targets.jsonl
    python examples/scan_archive.py model.onnx /mnt/archive --scheduler tcp://head:8786

Without --scheduler it starts a cluster on this machine. Every worker needs sar-edge, and must see
the scenes at the same absolute paths. The model is sent to them. A file's lines come together, as
soon as it is done. One that fails gives an `invalid` line, and the exit code is then 1.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click
from distributed import (
    Client,
    Future,
    KilledWorker,
    LocalCluster,
    WorkerPlugin,
    as_completed,
    get_worker,
)

from sar_runtime import ReadOptions, Recognizer, Target
from sar_runtime.chips import SkipCount, find_files
from sar_runtime.cli.console import Command, say
from sar_runtime.cli.options import read_options
from sar_runtime.model.file import ModelFile

_AHEAD = 1000
"""Files that the scheduler knows of at a time, however large the archive is."""


class Scanning(WorkerPlugin):
    """Opens one recognizer on each worker, also on those that join or restart later."""

    def __init__(self, model: ModelFile, backend: str, options: ReadOptions) -> None:
        self.model, self.backend, self.options = model, backend, options

    def setup(self, worker: Any) -> None:
        self.recognizer = Recognizer(self.model, self.backend, 1, spin=False, options=self.options)

    def teardown(self, worker: Any) -> None:
        if hasattr(self, "recognizer"):
            self.recognizer.close()


def scan_file(path: str, plugin: str) -> list[Target]:
    """On a worker. Dask runs a file on each thread, so the scan itself takes only one."""
    return list(get_worker().plugins[plugin].recognizer.scan(path, workers=1))


def scan_archive(
    client: Client, scanning: Scanning, paths: Iterable[str]
) -> Iterator[list[Target]]:
    """Each file's targets, in the order that the files finish."""
    # A name of its own, so that two runs can share a cluster.
    plugin = f"sar-edge-{client.id}"
    submit = partial(client.submit, scan_file, plugin=plugin, pure=False)

    def outcome(future: Future, path: str) -> list[Target]:
        if error := future.exception():
            cause = f"its task failed: {type(error).__name__}: {error}"
            return [Target("invalid", scanning.model.hash, path=path, error=cause)]
        return future.result()

    try:
        client.register_plugin(scanning, name=plugin)
        rest, suspects = iter(paths), []
        pending = {submit(path): path for path in islice(rest, _AHEAD)}
        running = as_completed(pending)
        for future in running:
            more = {submit(path): path for path in islice(rest, 1)}
            pending |= more
            running.update(more)
            path = pending.pop(future)
            if isinstance(future.exception(), KilledWorker):
                suspects.append(path)
            else:
                yield outcome(future, path)
        # A file that kills its worker takes along those that wait there, so each is tried alone.
        for path in suspects:
            yield outcome(submit(path), path)
    finally:
        client.unregister_worker_plugin(plugin)


@click.command(cls=Command, help=__doc__)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("scenes", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--scheduler", metavar="ADDRESS", help="The scheduler of a running cluster.")
@click.option("--workers", type=click.IntRange(1), help="Processes of a local cluster.")
@click.option("--backend", default="auto", show_default=True, help="The workers' back end.")
@read_options
def main(
    model: Path,
    scenes: tuple[Path, ...],
    scheduler: str | None,
    workers: int | None,
    backend: str,
    options: ReadOptions,
) -> None:
    file = ModelFile.open(model)
    file.finder()  # A model that cannot scan fails here, and not once for each scene.
    options.require_fit_for(file.description.chip)
    skipped = SkipCount()
    paths = chain.from_iterable(find_files(each.absolute(), skipped) for each in scenes)
    files = found = invalid = 0
    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(local_cluster(workers))
        client = stack.enter_context(Client(cluster))
        for targets in scan_archive(client, Scanning(file, backend, options), paths):
            for target in targets:
                click.echo(json.dumps(target.to_dict()))
            bad = sum(target.decision == "invalid" for target in targets)
            files, found, invalid = files + 1, found + len(targets) - bad, invalid + bad
    skipped.report()
    say(f"files: {files:,}, targets: {found:,}, invalid scenes: {invalid:,}")
    sys.exit(1 if invalid or not files else 0)


def local_cluster(workers: int | None) -> LocalCluster:
    """On loopback alone, with a process of one thread for each core unless told otherwise."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard a scheduler serves HTTP, so that too gets a free loopback port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


if __name__ == "__main__":
    main()
