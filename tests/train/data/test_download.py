import dataclasses
import gzip
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from sar_train.cli.data import main
from sar_train.data import download

TOP = f"UMSE-SAR-OOD-Detection-{download.COMMIT}"
CHIPS = {
    "MSTAR/SOC/train/T72(SN_132)/a.015.jpeg": "mstar/train/T72/a.015.jpeg",
    "MSTAR/SOC/test/BTR70(SN_C71)/b.004.jpeg": "mstar/test/BTR70/b.004.jpeg",
    "SAMPLE/m1/c.png": "unknown/SAMPLE/m1/c.png",
    "AIRPLANE/SAR-ACD-main/A220/001.jpg": "unknown/SAR-ACD/A220/001.jpg",
    "SHIP/FUSAR-ship/Tanker/d.tiff": "unknown/FUSAR-ship/Tanker/d.tiff",
}
FILES = {upstream: name.encode() for upstream, name in CHIPS.items()}


def archive(files):
    """A .tar.gz laid out like the repository's. None as content makes a link."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{TOP}/SAR-OOD-Data/{name}")
            if data is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../../elsewhere.png"
            member.size = len(data or b"")
            tar.addfile(member, io.BytesIO(data or b""))
    return gzip.compress(content.getvalue(), 1)


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Run the command against a loopback server that answers with these bytes."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def run(body, status=200):
        answers.append((status, body))
        url = f"http://127.0.0.1:{server.server_port}/archive.tar.gz"
        return CliRunner().invoke(main, ["download", str(tmp_path / "data"), "--url", url])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


@pytest.fixture
def _small_benchmark(tmp_path_factory, monkeypatch):
    folder, parts = tmp_path_factory.mktemp("expected"), []
    for part, name in zip(download.PARTS, CHIPS.values(), strict=True):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(name)
        digest = download.content_digest([folder / name])
        parts.append(dataclasses.replace(part, count=1, digest=digest))
    monkeypatch.setattr(download, "PARTS", parts)


def written(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.usefixtures("_small_benchmark")
class TestSmallBenchmark:
    def test_only_the_chips_are_laid_out(self, fetch, tmp_path):
        done = fetch(archive(FILES | {"SAMPLE/m1/Thumbs.db": b"x", "../code/plot.png": b"x"}))
        assert done.exit_code == 0, done.stderr
        assert written(tmp_path) == {f"data/sar-ood/{name}" for name in CHIPS.values()}
        assert done.stderr.count(": 1 chips, count and content checked") == len(CHIPS)

    def test_a_copy_that_is_there_is_checked_and_never_changed(self, fetch, tmp_path):
        fetch(archive(FILES))
        assert fetch(b"", 500).exit_code == 0
        chip = tmp_path / "data/sar-ood/unknown/SAMPLE/m1/c.png"
        chip.write_text("mine")
        assert fetch(archive(FILES)).exit_code == 1
        assert chip.read_text() == "mine"

    def test_an_archive_fetched_elsewhere_serves_too(self, tmp_path):
        (tmp_path / "copy.tar.gz").write_bytes(archive(FILES))
        root = download.download(tmp_path, (tmp_path / "copy.tar.gz").as_uri())
        assert written(root) == set(CHIPS.values())

    @pytest.mark.parametrize(
        ("files", "cause"),
        [
            (FILES | {"SAMPLE/m1/c.png": b"other"}, "unknown/SAMPLE differ"),
            (FILES | {"SHIP/FUSAR-ship/Tanker/d.tiff": b"other"}, "unknown/FUSAR-ship differ"),
            (dict(list(FILES.items())[:-1]), "FUSAR-ship has 0 chips"),
            (FILES | {"SAMPLE/m1/extra.png": b"x"}, "more than"),
            ({"SAMPLE/../../../../escaped.png": b"x"}, "not a plain file"),
            ({"SAMPLE/../escaped.png": b"x"}, "not a plain file"),
            ({"SAMPLE/m1/a\\..\\escaped.png": b"x"}, "not a plain file"),
            ({"SAMPLE/m1/c.png": None}, "not a plain file"),
            ({"zeros": bytes(200_000), **FILES}, "larger than the limit"),
        ],
    )
    def test_wrong_content_leaves_nothing(self, fetch, tmp_path, monkeypatch, files, cause):
        monkeypatch.setattr(download, "MAX_BYTES", 100_000)
        done = fetch(archive(files))
        assert done.exit_code == 1
        assert cause in done.stderr
        assert list(tmp_path.rglob("*")) == [tmp_path / "data"]

    @pytest.mark.parametrize(
        ("body", "status"),
        [
            (b"", 404),
            (b"<html>Sign in</html>", 200),
            (archive(FILES)[:-40], 200),
            (archive(FILES)[:-8] + bytes(8), 200),
        ],
        ids=["missing", "not an archive", "cut short", "wrong checksum"],
    )
    def test_a_failed_transfer_leaves_nothing(self, fetch, tmp_path, body, status):
        done = fetch(body, status)
        assert done.exit_code == 2
        assert done.stderr.splitlines()[-1].startswith("error: cannot download")
        assert list(tmp_path.rglob("*")) == [tmp_path / "data"]


def test_the_real_chips_pass_with_the_pinned_digests(fetch, real_data, tmp_path, monkeypatch):
    # The tests' copy of FUSAR-ship holds half of its chips, saved again as PNG.
    parts = [part for part in download.PARTS if part.folder != "unknown/FUSAR-ship"]
    monkeypatch.setattr(download, "PARTS", parts)
    spelling = {"BTR70": "BTR70(SN_C71)", "T72": "T72(SN_132)"}
    files = {
        f"{part.upstream}/{spelling.get(p.parent.name, p.parent.name)}/{p.name}": p.read_bytes()
        for part in parts
        for p in (real_data / "sar-ood" / part.folder).glob("*/*")
    }
    assert fetch(archive(files)).exit_code == 0
    assert written(tmp_path / "data/sar-ood/mstar") == written(real_data / "sar-ood/mstar")
