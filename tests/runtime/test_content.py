"""Chips as a service has them: a file's bytes, or the file open."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from sar_runtime import Recognizer, SarError
from sar_runtime.chips import limits


class Trickle(io.RawIOBase):
    """As a request's body: it cannot seek, and gives a few bytes at a time."""

    def __init__(self, content):
        self.rest = io.BytesIO(content)

    def readinto(self, buffer):
        return self.rest.readinto(memoryview(buffer)[:7])


@pytest.fixture
def recognizer(tiny):
    with Recognizer(tiny) as opened:
        yield opened


def saved(pixels, form):
    content = io.BytesIO()
    if form in ("npy", "npz"):
        {"npy": np.save, "npz": np.savez}[form](content, pixels)
    else:
        Image.fromarray(pixels).save(content, form)
    return content.getvalue()


@pytest.mark.parametrize("form", ["png", "bmp", "tiff", "jpeg", "npy", "npz"])
@pytest.mark.parametrize("holder", [bytes, bytearray, memoryview, io.BytesIO, Trickle])
def test_content_answers_as_its_file_does(recognizer, chip, tmp_path, form, holder):
    (tmp_path / "chip").write_bytes(content := saved(chip(50), form))
    (expected,) = recognizer.predict_files(tmp_path / "chip")
    assert recognizer.predict(holder(content)).score == expected.score == pytest.approx(50, abs=1)


def test_a_stack_goes_to_predict_files(recognizer, chip):
    stack = saved(np.stack([chip(score) for score in range(20, 25)]), "npy")
    assert "several chips" in recognizer.predict(stack).error
    results = list(recognizer.predict_files(stack))
    assert [(each.path, each.score) for each in results[-1:]] == [("<bytes>[4]", 24)]
    with pytest.raises(SarError, match="one file"):
        recognizer.predict_batch(stack)


def test_an_open_file_keeps_its_name_and_stays_open(recognizer, png, tmp_path):
    with png(tmp_path / "a.png").open("rb") as file:
        first, second = recognizer.predict_files([file, tmp_path / "a.png"])
        assert first == second
        assert recognizer.predict(tmp_path / "a.png").score == first.score
        assert not file.closed


def test_bad_content_is_invalid(recognizer, png, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    bad = [b"", b"a.png", io.StringIO("text"), io.BytesIO(bytes(101))]
    causes = ["is empty", "none of the formats", "binary mode", "the limit"]
    for result, cause in zip(recognizer.predict_batch(bad), causes, strict=True):
        assert cause in result.error


def test_a_result_converts_to_a_dict(recognizer, chip):
    record = json.loads(json.dumps(recognizer.predict(chip(50)).to_dict()))
    assert (record["decision"], record["score"], record["error"]) == ("known", 50, None)
