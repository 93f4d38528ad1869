import contextlib
import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sar_runtime import ModelError
from sar_runtime.description import ChipSpec, Description, Probes
from sar_runtime.model.file import ModelFile, read_metadata

onnx = pytest.importorskip("onnx")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(deadline=None)
@given(
    st.dictionaries(st.text(), st.text(max_size=300), max_size=5), st.integers(-(2**63), 2**63 - 1)
)
def test_metadata_is_read_as_onnx_wrote_it(tiny, metadata, version):
    model = onnx.load(tiny)
    model.model_version = version
    model.graph.metadata_props.add(key="of the graph", value="not of the model")
    onnx.helper.set_model_props(model, metadata)
    assert read_metadata(model.SerializeToString()) == metadata


def test_an_exported_file_agrees_with_onnx_and_survives_being_saved_by_it(model):
    proto, file = onnx.load(model), ModelFile.open(model)
    assert read_metadata(file.content) == {e.key: e.value for e in proto.metadata_props}
    assert set(file.description.outputs) == {output.name for output in proto.graph.output}
    proto.metadata_props.add(key="owner", value="someone")
    assert ModelFile.parse(proto.SerializeToString()).hash == file.hash


def test_the_hash_follows_the_description(tiny, make_model):
    hashes = [ModelFile.open(f).hash for f in (tiny, make_model(), make_model(score="other"))]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_file_cut_anywhere_is_refused(tiny):
    content = tiny.read_bytes()
    for length in range(len(content)):
        with pytest.raises(ModelError):
            ModelFile.parse(content[:length])


def test_a_flipped_bit_is_refused_or_leaves_graph_and_description_alone(tiny):
    good = ModelFile.open(tiny)
    graph = onnx.load(tiny).graph.SerializeToString()
    for index in range(len(good.content)):
        content = bytearray(good.content)
        content[index] ^= 1 << index % 8
        with contextlib.suppress(ModelError):
            assert ModelFile.parse(bytes(content)).description == good.description
            assert graph in content


@given(st.binary(max_size=200))
def test_arbitrary_bytes_are_a_model_error(content):
    with pytest.raises(ModelError):
        ModelFile.parse(content)


def test_a_folder_and_an_oversized_file_are_refused_unread(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(ModelError, match="2 GiB"):
        ModelFile.open(tmp_path / "huge.onnx")
    with pytest.raises(ModelError, match="cannot use"):
        ModelFile.open(tmp_path)


def test_a_description_survives_json(description):
    full = dataclasses.replace(
        description,
        classes=("戦車", 'a "b"\n'),
        chip=ChipSpec(90, "resize", "db", 0.2, True),
        batch=4,
        probes=Probes("AAAA", {"logits": ((0.1, 2.0),)}),
    )
    for each in (description, full):
        assert Description.from_json(each.to_json()) == each


@pytest.mark.parametrize(
    "change",
    [
        {"classes": ["a", "a"]},
        {"classes": "ab"},
        {"chip": {"size": 10**6}},
        {"chip": {"size": 16, "fit": "stretch"}},
        {"chip": {"size": 16, "pixel_spacing": 0}},
        {"block": "b9"},
        {"batch": True},
        {"threshold": {"value": float("nan"), "keep": 0.9, "confidence": None, "scores": [1]}},
        {"threshold": {"value": 1, "keep": 0.9, "confidence": None, "scores": [2, 1]}},
    ],
    ids=str,
)
def test_a_description_that_breaks_a_rule_is_refused(description, change):
    with pytest.raises(ModelError):
        Description.from_json(json.dumps(json.loads(description.to_json()) | change))


@pytest.mark.parametrize(
    "change", [{"format_version": 3}, {"surprise": 1}, {"chip": {"size": 16, "surprise": 1}}]
)
def test_a_later_description_asks_for_an_upgrade(description, change):
    with pytest.raises(ModelError, match="upgrade sar-edge"):
        Description.from_json(json.dumps(json.loads(description.to_json()) | change))


@given(st.sampled_from([field.name for field in dataclasses.fields(Description)]), JSON)
def test_any_value_in_any_field_is_refused_or_kept_whole(description, name, value):
    try:
        read = Description.from_json(json.dumps(json.loads(description.to_json()) | {name: value}))
    except ModelError:
        return
    assert Description.from_json(read.to_json()) == read
