import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.full
SOURCE = Path(__file__).parents[2] / "examples/cpp"
FORMAT_1 = Path(__file__).parents[1] / "released/format-1"


@pytest.fixture(scope="module")
def recognize(envs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    options = [f"-DCMAKE_PREFIX_PATH={envs / 'cpp'}", "-DCMAKE_CXX_FLAGS=-Wall -Werror"]
    subprocess.run(["cmake", "-S", SOURCE, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)

    def run(*arguments, code=0, launcher=()):
        command = [*launcher, folder / "recognize", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return [line.split("\t")[1:] for line in done.stdout.splitlines()]

    return run


def test_it_decides_as_python_does(recognize, model, chip_files, assert_same_as_here, tmp_path):
    copies = [tmp_path / f"{index}.pgm" for index in range(len(chip_files))]
    for path, copy in zip(chip_files, copies, strict=True):
        with Image.open(path) as image:
            image.save(copy)
    assert_same_as_here(chip_files, recognize(model, *copies))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("launcher", [[], ["qemu-x86_64", "-cpu", "Haswell"]])
def test_format_1_answers_as_it_did_with_and_without_vnni(recognize, precision, launcher, tmp_path):
    with np.load(FORMAT_1 / "chips.npz") as stack:
        (chips,) = stack.values()
    paths = [tmp_path / f"{index}.pgm" for index in range(len(chips))]
    for chip, path in zip(chips, paths, strict=True):
        Image.fromarray(chip).save(path)
    rows = recognize(FORMAT_1 / f"{precision}.onnx", *paths, launcher=launcher)
    stored = map(json.loads, (FORMAT_1 / f"{precision}.jsonl").read_text().splitlines())
    for (decision, _, score), then in zip(rows, stored, strict=True):
        assert decision == then["decision"]
        assert float(score) == pytest.approx(then["score"], rel=0.03, abs=0.03)


def test_bad_input_is_refused(recognize, model, tmp_path):
    header = b"P5 200 200 255\n"
    contents = [b"", b"P5 4 4 255\n" + bytes(16), header, header + bytes(200 * 200)]
    paths = [tmp_path / f"{index}.pgm" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    assert [row[0] for row in recognize(model, *paths, code=1)] == ["invalid"] * 4
    assert recognize(paths[1], paths[1], code=2) == []
