"""Other people's files, from the bytes to a module that answers as theirs did."""

import argparse
import collections
import copy
import os
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from sar_runtime.description import ChipSpec
from sar_runtime.errors import ModelError
from sar_train.backbones.compact import Compact
from sar_train.backbones.networks import build_network
from sar_train.checkpoint import Checkpoint
from sar_train.weights.pretrained import load_pretrained
from sar_train.weights.reading import load_any
from sar_train.weights.rebuilding import rebuild

save_as_before_1_6 = partial(torch.save, _use_new_zipfile_serialization=False)


class AttributeDict(dict):
    """As Lightning keeps hyper-parameters."""


class OwnLayer(nn.Module):
    pass


class Payload:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def lively(network, channels=1):
    """With batch norm's statistics set, so that the answers depend on the input."""
    torch.optim.swa_utils.update_bn([torch.randn(8, channels, 32, 32)], network)
    return network.eval()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def theirs():
    return lively(Compact(5))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "theirs.pt"


@pytest.fixture
def load(file):
    def load(content, save=torch.save):
        save(content, file)
        return rebuild(load_any(file), file)

    return load


@pytest.fixture
def left_out(caplog):
    return lambda: caplog.text.rpartition("theirs.pt: ")[2].strip()


def assert_alike(rebuilt, network):
    chips = torch.randn(2, rebuilt.channels, 32, 32)
    torch.testing.assert_close(rebuilt.module(chips), network(chips), atol=1e-4, rtol=1e-3)


def resnet(name="resnet18", **parts):
    network = torchvision.models.get_model(name, num_classes=5)
    for part, module in parts.items():
        setattr(network, part, module)
    return lively(network, network.conv1.in_channels)


@pytest.mark.parametrize("key", [None, "state_dict", "model", "model_state_dict", "net", "best"])
@pytest.mark.parametrize("prefix", ["", "module.", "net.", "model._orig_mod.", "my_"])
def test_any_key_and_any_prefix(load, theirs, key, prefix):
    weights = theirs.state_dict(prefix=prefix)
    assert_alike(load({key: weights, "epoch": 3} if key else weights), theirs)


def test_the_content_tells_the_format_and_not_the_name(load, theirs, tmp_path):
    assert_alike(load(theirs.state_dict(), save_file), theirs)
    path = tmp_path / "pickled.safetensors"
    torch.save(theirs.state_dict(), path)
    assert_alike(rebuild(load_any(path), path), theirs)


def test_the_head_is_found_by_name_among_sorted_keys(load, theirs):
    weights = theirs.state_dict() | {"loss.centres": torch.ones(7, 128)}
    assert_alike(load(weights, save_file), theirs)


@pytest.mark.parametrize("save", [torch.save, save_as_before_1_6, save_file])
@pytest.mark.parametrize("length", [20, 300, -100])
def test_a_cut_file_is_damaged(file, theirs, save, length):
    save(theirs.state_dict(), file)
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(ModelError, match="damaged"):
        load_any(file)


@pytest.mark.parametrize("save", [torch.save, save_as_before_1_6])
def test_extra_entries_are_left_out_and_named(load, theirs, left_out, save):
    optimiser = torch.optim.Adam(theirs.parameters(), 0.0)
    theirs(torch.ones(1, 1, 32, 32)).sum().backward()
    optimiser.step()
    cycle = []
    cycle.append(cycle)
    inside = {
        "criterion.weight": torch.ones(5),
        "ce.weight": torch.ones(5),
        "mean": torch.ones(1, 3, 1, 1),
        "accuracy.confmat": torch.eye(5, dtype=torch.long),
        "best": np.float32(1),
    }
    beside = {
        "args": argparse.Namespace(data=Path("chips"), rate=np.float64(0.1)),
        "confusion": np.eye(5),
        "random": np.random.default_rng(0),
        "hyper_parameters": AttributeDict(rate=0.1, activation=nn.functional.relu),
        "callbacks": {Payload: {"best": torch.tensor(1.0)}, Path("a"): b""},
        "optimizer_states": [optimiser.state_dict()],
        "history": collections.defaultdict(list, loss=collections.deque([1.0, 2.0])),
        "cycle": cycle,
    }
    if save is torch.save:  # torch's unpickler refuses every module in the older format
        beside |= {"loss": nn.CrossEntropyLoss(torch.ones(5)), "own_loss": OwnLayer()}
    content = {"state_dict": theirs.state_dict(prefix="net.") | inside} | beside
    assert_alike(load(content, save), theirs)
    named = left_out().replace("state_dict/", "").split(", ")
    assert sorted(named) == sorted(inside | beside)


@pytest.mark.parametrize("spelling", [b"numpy.core.", b"numpy._core."])
def test_values_of_numpy_1_and_2(load, theirs, spelling):
    def save(content, file):
        torch.save(content, file)
        with zipfile.ZipFile(file) as archive:
            records = {name: archive.read(name) for name in archive.namelist()}
        pickle = records["theirs/data.pkl"].replace(b"numpy._core.", b"numpy.core.")
        assert pickle.count(b"numpy.core.") == 2
        records["theirs/data.pkl"] = pickle.replace(b"numpy.core.", spelling)
        with zipfile.ZipFile(file, "w") as archive:
            for name, record in records.items():
                archive.writestr(name, record)

    content = {"model": theirs.state_dict(), "best": np.float64(1), "curve": np.ones(3)}
    assert_alike(load(content, save), theirs)


@pytest.mark.parametrize("prefix", ["", "net."])
@pytest.mark.parametrize(
    ("key", "shape"),
    [
        ("blocks.7.0.weight", (128, 128, 3, 3)),
        ("blocks.2.gain", ()),
        ("head.weight", (5, 5)),
        ("adapter.weight", (1, 1, 1, 1)),
        ("input_norm.running_mean", (1,)),
        ("prototypes", (5, 128)),
    ],
)
def test_an_added_layer_is_refused(load, theirs, prefix, key, shape):
    key = prefix + key if key.startswith("blocks") else key
    with pytest.raises(ModelError, match=f"is no compact: it has an extra {key}"):
        load(theirs.state_dict(prefix=prefix) | {key: torch.ones(shape)})


def test_a_deeper_resnet_is_not_cut_down_to_resnet18(load, file):
    with pytest.raises(ModelError, match=r"is no resnet18: it has an extra layer1\.2\."):
        load(resnet("resnet34").state_dict())
    with pytest.raises(ModelError, match=r"it has an extra layer1\.2\."):
        load_pretrained(build_network("resnet18", 2, ChipSpec(32)), file)


def test_two_networks_are_never_chosen_between_silently(load, theirs, left_out):
    own, ema = theirs.state_dict, lively(Compact(5)).state_dict
    for content, names in [
        (own(prefix="net.") | ema(prefix="ema.module."), "net., ema.module."),
        (own() | ema(prefix="ema."), "the top level, ema."),
        ({"student": own(), "teacher": ema()}, "student, teacher"),
        ({"model": {"raw": own(), "ema": ema()}}, "model/raw, model/ema"),
    ]:
        with pytest.raises(ModelError, match=rf"more than one network \({names}\)"):
            load(content)
    for content, names in [
        ({"ema": ema(), "model": own()}, "ema (another network)"),
        ({"best": own(), "last": copy.deepcopy(own())}, "last"),
        (own(prefix="net.") | own(prefix="alias."), "alias.* (a copy)"),
    ]:
        assert_alike(load(content), theirs)
        assert left_out() == names


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("pickled", [False, True])
def test_a_one_channel_stem_and_dropout_in_the_head(load, caplog, bias, pickled):
    head = nn.Sequential(nn.Dropout(), nn.Linear(512, np.int64(5)))
    network = resnet(conv1=nn.Conv2d(1, 64, 7, 2, 3, bias=bias), fc=head)
    rebuilt = load(network if pickled else network.state_dict())
    assert rebuilt.channels == 1
    assert_alike(rebuilt, network)
    assert ("taking it to be dropout" in caplog.text) != pickled


@pytest.mark.parametrize("arch", ["densenet121", "mobilenet_v3_large"])
def test_other_pickled_families(load, arch):
    network = lively(torchvision.models.get_model(arch, num_classes=2), 3)
    assert_alike(load(nn.DataParallel(network)), network)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"conv1": nn.Conv2d(3, 64, 7, 1, 3, bias=False)}, "other layers than resnet18: Conv2d"),
        ({"conv1": nn.Conv2d(2, 64, 7, 2, 3, bias=False)}, r"conv1.weight has shape \(64, 2,"),
        ({"maxpool": nn.Identity()}, "in place of MaxPool2d"),
        ({"maxpool": nn.MaxPool2d(2, 2, 1)}, "in place of MaxPool2d"),
        ({"fc": nn.Sequential(nn.Tanh(), nn.Linear(512, 5))}, r"Tanh\(\) in place of Linear"),
        ({"fc": nn.Sequential(nn.Linear(512, 5), nn.Softmax(1))}, "Softmax.* in place of nothing"),
        ({"fc": nn.Sequential(nn.Linear(512, 9), nn.Linear(9, 5))}, "more than one linear layer"),
        ({"fc": nn.Linear(512, 5, bias=False)}, "it lacks fc.bias"),
        ({"attention": OwnLayer()}, r"would run \S*OwnLayer; .*weights_only=False"),
    ],
)
def test_a_pickled_model_with_other_layers_is_refused(load, parts, message):
    with pytest.raises(ModelError, match=message):
        load(resnet(**parts))


def test_a_pickled_model_is_checked_beside_its_state_dict_too(load):
    network = resnet(maxpool=nn.Identity())
    with pytest.raises(ModelError, match="other layers"):
        load({"model": network, "state_dict": network.state_dict()})


def test_a_model_that_needs_its_own_code_is_refused_with_the_way_out(load, theirs):
    hooked = resnet()
    hooked.register_forward_hook(max)
    for content, name in [
        (theirs, "Compact"),
        ({"model": theirs, "ema": Compact(5).state_dict()}, "Compact"),
        (hooked, "builtins.max"),
    ]:
        with pytest.raises(ModelError, match=rf"would run \S*{name}; .*weights_only=False"):
            load(content)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_programs_are_refused_by_name_with_a_way_out_that_works(load, theirs, file):
    with pytest.raises(ModelError, match=r"TorchScript.*torch.jit.load\(FILE\).state_dict\(\)"):
        load(torch.jit.script(theirs), torch.jit.save)
    assert_alike(load(torch.jit.load(file).state_dict()), theirs)

    path = file.with_suffix(".pt2")
    torch.export.save(torch.export.export(theirs, (torch.ones(1, 1, 32, 32),)), path)
    with pytest.raises(ModelError, match=r"torch.export.load\(FILE\).state_dict"):
        load_any(path)
    assert_alike(load(torch.export.load(path).state_dict), theirs)


@pytest.mark.parametrize(
    "save", [torch.save, save_as_before_1_6, partial(torch.save, pickle_protocol=4)]
)
@pytest.mark.parametrize("call", ["exec", "mkdir"])
def test_no_pickle_runs(file, theirs, tmp_path, save, call):
    marker = tmp_path / "marker"
    payload = {
        "exec": Payload(exec, (f"open({str(marker)!r}, 'w').close()",)),
        "mkdir": Payload(os.mkdir, (str(marker),)),
    }[call]
    save({"state_dict": theirs.state_dict(), "extra": payload}, file)
    if call == "exec" and not getattr(save, "keywords", {}).get("pickle_protocol"):
        assert_alike(rebuild(load_any(file), file), theirs)
    else:  # torch's unpickler takes nothing in place of os, and no protocol above 2
        with pytest.raises(ModelError, match="without running its pickle"):
            load_any(file)
    assert not marker.exists()
    torch.load(file, weights_only=False)
    assert marker.exists()


@pytest.mark.parametrize("eight_bit", [False, True])
def test_a_pretrained_one_channel_stem_gives_the_same_features(file, left_out, eight_bit):
    head = nn.Sequential(nn.Linear(512, 9), nn.ReLU(), nn.Linear(9, 5))
    donor = resnet(conv1=nn.Conv2d(1, 64, 7, 2, 3), fc=head)
    save_file(donor.state_dict(prefix="net.") | nn.Linear(5, 5).state_dict(prefix="project."), file)
    spec = ChipSpec(32, eight_bit=eight_bit)
    network = build_network("resnet18", 2, spec)
    assert load_pretrained(network, file) is None
    assert left_out() == "net.fc.*, project.*"

    chips = torch.rand(2, 1, 32, 32) * 255
    donor.fc = nn.Identity()
    wanted = donor(build_network("compact", 2, spec).normalise(chips))
    torch.testing.assert_close(network.read(chips).feature, wanted, atol=1e-3, rtol=1e-3)


def test_our_own_checkpoint_is_handed_back(demo):
    network = build_network("slim", 2, ChipSpec(64))
    loaded = load_pretrained(network, demo / "model.pt")
    assert loaded.provenance == Checkpoint.load(demo / "model.pt").provenance
    assert network.backbone.blocks[0][0].weight.equal(loaded.network.backbone.blocks[0][0].weight)
