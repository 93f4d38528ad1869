"""A model's finder on the back ends."""

import base64
from dataclasses import replace

import numpy as np
import pytest

from sar_runtime.backends import open_backend
from sar_runtime.backends.agreement import compare_backends
from sar_runtime.errors import ModelError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.finder import OFFSET, OUTPUTS


def test_every_back_end_answers_as_the_cpu_does(export, start, name, chips):
    finder = export().finder()
    across = finder.spec.tile // chips.shape[-1]
    tile = np.tile(np.concatenate(chips[:across], 2), (across, 1))[None]
    with start(finder, name) as backend, open_backend(finder, "cpu") as cpu:
        (objectness, offset), expected = backend.run(tile, OUTPUTS), cpu.run(tile, OUTPUTS)
    cells = finder.spec.tile // finder.spec.stride
    assert (objectness.shape, offset.shape) == ((1, 1, cells, cells), (1, 2, cells, cells))
    assert objectness.max() > finder.spec.threshold
    np.testing.assert_allclose(objectness, expected[0], atol=1e-3)
    np.testing.assert_allclose(offset, expected[1], atol=1e-2)


def test_check_fails_if_only_the_finder_is_wrong(export):
    model, spec = export(), export().description.finder
    probes = spec.probes | {OFFSET: tuple(value + 0.1 for value in spec.probes[OFFSET])}
    wrong = replace(model.description, finder=replace(spec, probes=probes))
    report = compare_backends(replace(model, description=wrong), ["cpu"])
    assert report.backends[0].status == "wrong"
    assert "finder's offset" in report.failures[0]


def test_the_checksum_covers_it(export):
    content = bytearray(export().content)
    content[content.index(base64.b64encode(export().finder().content)) + 5000] ^= 1
    with pytest.raises(ModelError, match="checksum"):
        ModelFile.parse(bytes(content))


def test_its_copy_in_integers_answers_alike_at_any_size(export, chips):
    finder = export().finder()
    copy, side, cells = finder.for_backend("cpu"), finder.spec.tile, 24
    assert (copy.precision, finder.for_backend("openvino").precision) == ("int8", "fp32")
    across = side // chips.shape[-1]
    tile = np.tile(np.concatenate(chips[:across], 2), (across, 1))[None]
    part = tile[:, :, : cells * finder.spec.stride + finder.spec.margin].copy()
    with open_backend(finder, "cpu") as exact, open_backend(copy, "cpu") as quick:
        expected, got = (
            [answer[:, :, :cells] for answer in backend.run(pixels, OUTPUTS)]
            for backend, pixels in ((exact, tile), (quick, part))
        )
    np.testing.assert_allclose(got[0], expected[0], atol=0.15)
    assert np.abs(got[1] - expected[1]).mean() < 0.2
