import argparse
import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.transforms import v2

from sar_calib.fit.normalise import IMAGENET_MEAN, IMAGENET_STD, GainFree
from sar_export.cli import main
from sar_export.exporting import ExportOptions
from sar_export.importing import Origin, export_module
from sar_runtime import Recognizer, SarError
from sar_runtime.description import ChipSpec
from sar_runtime.errors import CheckError
from sar_train.checkpoint import Checkpoint


def prepare(paths, mode="RGB", mean=IMAGENET_MEAN, std=IMAGENET_STD):
    """Chips as a user's own code would give them to the network."""
    steps = [v2.Resize(32), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(mean, std)]
    return torch.stack([v2.Compose(steps)(Image.open(path).convert(mode)) for path in paths])


@torch.no_grad()
def solve(network, head, images):
    """Make a random network right on every one of these chips, 40 of each class in turn.

    They are fewer than its features, so the head has an exact solution: nothing here depends on
    how a training run comes out on this processor.
    """
    torch.optim.swa_utils.update_bn([images], network)
    features = []
    hook = head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
    network.eval()(images)
    hook.remove()
    wanted = 3 * torch.eye(5).repeat_interleave(40, 0)
    head.weight.copy_((features[0].double().pinverse() @ (wanted - head.bias).double()).T)
    assert network(images).argmax(1).equal(wanted.argmax(1))
    return network


@pytest.fixture(scope="module")
def known(demo):
    return sorted(demo.glob("chips/test/*/*.png"))


@pytest.fixture(scope="module")
def theirs(known):
    """A ResNet-18 made with none of our code."""
    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=5)
    return solve(network, network.fc, prepare(known))


@pytest.fixture
def run(demo, tmp_path):
    def run(content, *options, described=True, save=torch.save):
        save(content, tmp_path / "theirs.pt")
        facts = ["--data", demo / "chips/train", "--known", demo / "chips/test", "--loss", "ce"]
        facts += ["--recipe", "paper", "--resize", 32, "--finder-steps", 0]
        arguments = [tmp_path / "theirs.pt", *(facts if described else []), *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


def assert_same_answers(model, network, demo, *how):
    paths = sorted(demo.glob("chips/train/*/*.png"))[::25]
    with torch.no_grad():
        confidence, best = network(prepare(paths, *how)).softmax(1).max(1)
    recognizer = Recognizer(model)
    results = list(recognizer.predict_files(map(str, paths)))
    assert [r.confidence for r in results] == pytest.approx(confidence, abs=1e-3)
    assert [r.best_class for r in results] == [recognizer.description.classes[k] for k in best]
    return recognizer.description, results


def test_a_pickled_torchvision_model_answers_as_it_did(run, theirs, demo, tmp_path):
    network = copy.deepcopy(theirs)
    network.fc = nn.Sequential(nn.Dropout(), network.fc).eval()
    result = run({"model": network, "args": argparse.Namespace(), "best": np.float64(0.9)})
    assert result.exit_code == 0, result.stderr
    assert "theirs.pt: args, best\n" in result.stderr
    made, results = assert_same_answers(tmp_path / "theirs.onnx", network, demo)
    assert made.arch == "resnet18"
    assert {r.uncertainty for r in results} == {None}
    assert not {"alpha", "evidence"} & set(made.outputs)


def test_safetensors_of_a_one_channel_network_answer_as_it_did(run, known, demo, tmp_path):
    torch.manual_seed(0)
    network, grey = torchvision.models.resnet18(), ("L", [0.3], [0.2])
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3)
    network.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 5))
    solve(network, network.fc[1], prepare(known, *grey))
    weights = network.state_dict(prefix="net.") | {"criterion.weight": torch.ones(5)}

    result = run(weights, save=save_file)
    assert result.exit_code == 2
    assert "takes one channel, so give --mean and --std one value each" in result.stderr
    result = run(weights, "--mean", 0.3, "--std", 0.2, save=save_file)
    assert result.exit_code == 0, result.stderr
    assert_same_answers(tmp_path / "theirs.onnx", network, demo, *grey)


def test_pre_processing_is_never_guessed(run, theirs):
    result = run(theirs.state_dict(), described=False)
    assert result.exit_code == 2
    assert "--recipe paper" in result.stderr


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        # So large a deviation makes all chips alike, and one answer is right on a fifth of them.
        (["--std", "1e6"], 1, "scaling is probably not"),
        (["--classes", "sim_jeep,sim_dozer,sim_launcher,sim_tank,sim_truck"], 1, "sim_dozer,sim_j"),
        (["--classes", "sim_jeep,sim_dozer"], 2, "has 5 outputs"),
        (["--min-accuracy", "nan"], 2, "not a number"),
        (["--arch", "resnet50"], 2, "is no resnet50"),
    ],
)
def test_a_wrong_description_stops_the_export(run, theirs, tmp_path, options, code, message):
    result = run(theirs.state_dict(), *options)
    assert result.exit_code == code
    assert message in result.stderr
    assert not (tmp_path / "theirs.onnx").exists()


def test_any_module_exports_from_python(demo, tmp_path):
    module = Checkpoint.load(demo / "model.pt").network.backbone
    origin = Origin(demo / "chips/train", demo / "chips/test", "umse")

    def export(origin, spec):
        blocks, options = ["blocks.4", "blocks.5"], ExportOptions(score="energy", finder_steps=2)
        return export_module(module, blocks, spec, GainFree(), origin, tmp_path / "m.onnx", options)

    with pytest.raises(SarError, match="never saw"):
        export(replace(origin, known=origin.data), ChipSpec(64))
    with pytest.raises(SarError, match="the parts of a split"):
        export(replace(origin, known=demo / "chips"), ChipSpec(64))
    with pytest.raises(CheckError, match="right on only"):
        export(origin, ChipSpec(32, "resize"))
    made = export(origin, ChipSpec(64)).description
    assert list(made.norm_ratios) == ["blocks.4", "blocks.5"]
    assert (made.score, len(made.threshold.scores)) == ("energy", 200)
    assert (made.finder.chips, made.finder.chip_side) == (200, 64)


def test_a_network_of_three_channels_gets_colour_chips_in_colour(run, demo, known, tmp_path):
    def tinted(path):
        copy = tmp_path / path.relative_to(demo)
        copy.parent.mkdir(parents=True, exist_ok=True)
        grey = np.asarray(Image.open(path))
        Image.fromarray(np.dstack([grey, grey.T // 2, grey[::-1] // 3])).save(copy)
        return copy

    held = list(map(tinted, known))
    others = list(map(tinted, sorted(demo.glob("chips/train/*/*.png"))[::10]))
    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=5)
    solve(network, network.fc, prepare(held))
    folders = "--data", tmp_path / "chips/train", "--known", tmp_path / "chips/test"
    done = run(network.state_dict(), *folders)
    assert done.exit_code == 0, done.output
    with Recognizer(tmp_path / "theirs.onnx") as recognizer, torch.no_grad():
        logits = recognizer.run(others, ["logits"])["logits"]
        np.testing.assert_allclose(logits, network(prepare(others)), atol=0.02)
