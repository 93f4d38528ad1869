import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sar_runtime.chips import SkipCount, find_files, is_chip_file, labelled_files
from sar_runtime.cli.messages import showing_messages
from sar_runtime.errors import SarError

PNG = b"\x89PNG\r\n\x1a\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and modes")


def make(root, *names, content=PNG):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def below(root, paths):
    return [Path(path).relative_to(root).as_posix() for path in paths]


def test_chips_are_found_and_the_rest_is_counted(tmp_path):
    make(tmp_path, "b/sn 9563/Танк 坦克.PNG", "a/no extension", "a/misnamed.txt")
    make(tmp_path, "a/empty.JPG", "a/HB03787.015", "DONE", content=b"")
    make(tmp_path, ".DS_Store", "a/Thumbs.db", "a/._x.png", "a/x.tif.ovr", "a/x.png.part")
    make(tmp_path, "__MACOSX/a/x.png", ".ipynb_checkpoints/x.png")
    make(tmp_path, "notes.txt", content=b"BMP2 and BTR70, taken at 15 degrees")
    with zipfile.ZipFile(tmp_path / "labels.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "<a/>")
    with (tmp_path / "stack").open("wb") as file:
        np.savez(file, np.eye(3))
    skipped = []
    found = list(find_files(tmp_path, skipped.append))
    assert below(tmp_path, found) == [
        "a/HB03787.015",
        "a/empty.JPG",
        "a/misnamed.txt",
        "a/no extension",
        "b/sn 9563/Танк 坦克.PNG",
        "stack",
    ]
    assert len(skipped) == 10
    assert {str(p) for p in tmp_path.rglob("*") if is_chip_file(p, tmp_path)} == set(found)


def test_a_format_that_is_not_read_is_named(tmp_path, chip, load):
    for name in ("GIF", "WebP"):
        Image.fromarray(chip).save(tmp_path / name, name)
    make(tmp_path, "NetCDF", content=b"CDF\x01")
    make(tmp_path, "CEOS", content=b"\0\0\0\x01\x32\xc0\x12\x12")
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("S1A_IW.SAFE/manifest.safe", "<a/>")
    make(tmp_path, "lone.hdr", content=b"ENVI\nsamples = 1")
    found = list(find_files(tmp_path))
    assert below(tmp_path, found) == ["CEOS", "GIF", "NetCDF", "WebP", "zipped"]
    assert all(Path(path).name in str(load(path)[""]) for path in found)
    assert "name the data file" in str(load(tmp_path / "lone.hdr")[""])


def test_a_named_path_is_always_yielded(tmp_path):
    make(tmp_path, ".hidden/a.png", ".DS_Store")
    for name in (".DS_Store", "missing", "x" * 5000):
        assert list(find_files(tmp_path / name)) == [str(tmp_path / name)]
    assert below(tmp_path, find_files(tmp_path / ".hidden")) == [".hidden/a.png"]
    assert is_chip_file(tmp_path / ".hidden/a.png")


def test_folders_are_listed_only_when_reached(tmp_path):
    make(tmp_path, "a/1.png", "b/1.png")
    files = find_files(tmp_path)
    next(files)
    make(tmp_path, "b/2.png")
    assert below(tmp_path, files) == ["b/1.png", "b/2.png"]


@posix
def test_links_are_followed_but_never_round_or_up(tmp_path):
    make(tmp_path, "root/a/1.png", "elsewhere/2.png", "outside.png")
    root = tmp_path / "root"
    links = {"a/back": "..", "up": "..", "self": "self", "b": "../elsewhere", "gone.png": "nowhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.png")
    skipped = []
    assert below(root, find_files(root, skipped.append)) == ["a/1.png", "b/2.png", "gone.png"]
    assert below(root, skipped) == ["a/back", "pipe.png", "self", "up"]


@posix
def test_an_unreadable_folder_gets_a_result(tmp_path, load):
    make(tmp_path, "a/1.png", "b/2.png")
    (tmp_path / "a").chmod(0)
    try:
        if os.access(tmp_path / "a", os.R_OK):
            pytest.skip("this user can read everything")
        assert below(tmp_path, find_files(tmp_path)) == ["a", "b/2.png"]
        assert "Permission denied" in str(load(tmp_path / "a")[""])
    finally:
        (tmp_path / "a").chmod(0o700)


def labels(root, part="train", skipped=None):
    return {name: below(root, files) for name, files in labelled_files(root, part, skipped).items()}


def test_classes_with_serials_and_litter(tmp_path):
    make(tmp_path, "T72/132/a.png", "T72/812/a.png", "Ce\u0301sar/a.png", "train/a.png")
    make(tmp_path, "overview.png", "__MACOSX/T72/a.png")
    (tmp_path / "empty").mkdir()
    skipped = []
    assert labels(tmp_path, skipped=skipped.append) == {
        "C\u00e9sar": ["Ce\u0301sar/a.png"],
        "T72": ["T72/132/a.png", "T72/812/a.png"],
        "train": ["train/a.png"],
    }
    assert below(tmp_path, skipped) == ["__MACOSX", "empty", "overview.png"]


def test_train_and_test_under_one_root(tmp_path):
    make(tmp_path, "TRAIN/a/1.png", "unknown/c/3.png")
    assert labels(tmp_path) == {"a": ["TRAIN/a/1.png"]}
    with pytest.raises(SarError, match="no test/"):
        labels(tmp_path, "test")
    make(tmp_path, "Test/b/2.png", "extra/4.png")
    assert labels(tmp_path, "test") == {"b": ["Test/b/2.png"]}


@posix
def test_a_link_never_gives_a_chip_a_second_label(tmp_path):
    make(tmp_path, "a/1.png", "b/2.png")
    for name, target in {"a/up": "..", "a/other": "../b", "all": "."}.items():
        (tmp_path / name).symlink_to(target)
    assert labels(tmp_path) == {"a": ["a/1.png"], "b": ["b/2.png"]}


@pytest.mark.parametrize("name", [".", "1.png", "missing"])
def test_no_classes_is_an_error(name, tmp_path):
    make(tmp_path, "1.png")
    with pytest.raises(SarError, match="class folders"):
        labelled_files(tmp_path / name, "train")


def test_skips_are_said_in_one_safe_line(capsys):
    skipped = SkipCount()
    with showing_messages():
        skipped.report()
    for number in range(1200):
        skipped(f"\x1b{number}")
    with showing_messages():
        skipped.report()
    assert capsys.readouterr() == (
        "",
        "skipped 1,200 files that are not chips: \\x1b0, \\x1b1, \\x1b2 and 1,197 more\n",
    )
