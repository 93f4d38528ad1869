import filecmp
import shutil
import socket
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner

from sar_runtime import ModelError, SarError
from sar_runtime.chips import ReadOptions
from sar_runtime.errors import CheckError
from sar_train.backbones.networks import build_network
from sar_train.checkpoint import Checkpoint
from sar_train.cli import main
from sar_train.data.loading import class_files, load_set
from sar_train.learning import LOSSES, Loss, loop
from sar_train.learning.objective import Objective
from sar_train.recipes import RECIPES, Settings
from sar_train.training import train

QUICK = Settings(epochs=4, loss="ce", device="cpu")


def same_weights(first, second):
    pairs = zip(*(c.network.state_dict().values() for c in (first, second)), strict=True)
    return all(a.equal(b) for a, b in pairs)


def test_a_seed_repeats_the_run_even_when_it_is_interrupted(small, tmp_path, monkeypatch, caplog):
    whole = train(small, tmp_path / "whole.pt", QUICK)
    assert not same_weights(whole, train(small, tmp_path / "other.pt", replace(QUICK, seed=1)))
    save = loop.save_tensors

    def save_then_stop(state, path):
        save(state, path)
        if len(state["losses"]) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "save_tensors", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        train(small, tmp_path / "model.pt", QUICK)
    assert not (tmp_path / "model.pt").exists()
    resumed = train(small, tmp_path / "model.pt", QUICK)
    assert "resuming after epoch 2" in caplog.text
    assert same_weights(whole, resumed)
    assert whole.description == resumed.description
    assert len(resumed.description.losses) == 4
    assert not list(tmp_path.glob("*.resume"))


def test_two_ranks_train_one_model(cli, demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    options = ["-o", tmp_path / "model.pt", "--epochs", 10, "--finder-steps", 5, "--device", "cpu"]
    done = cli("torchrun", *launch, "-m", "sar_train", demo / "chips/train", *options)
    assert done.stderr.count("on 2 × cpu") == 1
    (total,) = [line.split() for line in done.stdout.splitlines() if line.startswith("all")]
    assert float(total[3].rstrip("%")) > 85
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]


def test_a_nan_loss_stops_the_run_and_keeps_the_earlier_file(small, demo, tmp_path, monkeypatch):
    monkeypatch.setitem(LOSSES, "ce", Loss(lambda logits, *_: logits.sum() * torch.nan, False))
    earlier = shutil.copy(demo / "model.pt", tmp_path)
    with pytest.raises(CheckError, match="nan in epoch 1"):
        train(small, tmp_path / "model.pt", QUICK)
    assert filecmp.cmp(earlier, demo / "model.pt", shallow=False)


def test_an_unwritable_output_fails_before_training(small, tmp_path, caplog):
    with pytest.raises(SarError, match="cannot write"):
        train(small, tmp_path / "missing/model.pt", QUICK)
    assert "epoch" not in caplog.text


@pytest.mark.parametrize(("recipe", "pulled"), [("default", True), ("paper", False)])
def test_only_the_default_recipe_revives_a_class_without_evidence(recipe, pulled):
    network = build_network("compact", 2, QUICK.spec(RECIPES["default"]))
    torch.nn.init.constant_(network.head.bias, -50)
    objective = Objective(network, LOSSES["umse"], RECIPES[recipe], 2)
    objective(torch.rand(2, 1, 64, 64), torch.tensor([0, 0]), torch.arange(2), 1, False).backward()
    assert (network.head.bias.grad[0] < 0) == pulled


def test_a_small_set_with_a_rare_class_learns_it(demo, tmp_path):
    classes = sorted((demo / "chips/train").glob("*/"))
    for source, count in zip(classes, (60, 60, 60, 60, 12), strict=True):
        (tmp_path / "data" / source.name).mkdir(parents=True)
        for file in sorted(source.glob("*.png"))[:: 120 // count]:  # over all aspects
            shutil.copy(file, tmp_path / "data" / source.name)
    checkpoint = train(
        tmp_path / "data", tmp_path / "model.pt", Settings(epochs=60, finder_steps=0)
    )
    test = load_set(class_files(demo / "chips/test"), checkpoint.description.chip, ReadOptions())
    right = (checkpoint.network.read(test.chips).logits.argmax(1) == test.labels).float()
    assert right.mean() > 0.9
    assert right[test.labels == 4].mean() > 0.6
    assert not set(checkpoint.provenance.training) & set(checkpoint.provenance.calibration)


def test_own_outliers_lose_their_evidence(small, tmp_path):
    shutil.move(small / "c", tmp_path / "c")
    settings = Settings(epochs=60, keep=0.9, finder_steps=0)
    plain = train(small, tmp_path / "plain.pt", settings)
    taught = train(small, tmp_path / "taught.pt", replace(settings, outliers=tmp_path / "c"))
    files = {"c": list(map(str, (tmp_path / "c").iterdir()))}
    chips = load_set(files, plain.description.chip, ReadOptions()).chips
    before, after = (c.network.read(chips).logits.relu().sum(1).mean() for c in (plain, taught))
    assert after < before / 2


@pytest.mark.parametrize("arch", ["slim", "compact"])
def test_pretrained_weights_fill_all_but_the_last_layer(small, tmp_path, arch):
    donor = build_network(arch, 1000, QUICK.spec(RECIPES["default"])).backbone
    torch.save({"state_dict": donor.state_dict()}, tmp_path / "donor.pt")
    settings = replace(QUICK, epochs=1, pretrained=tmp_path / "donor.pt")
    still = replace(RECIPES["default"], rate=0.0)
    made = train(small, tmp_path / "model.pt", settings, still)
    assert made.description.arch == arch
    assert made.network.backbone.blocks[2][0].weight.equal(donor.blocks[2][0].weight)
    with pytest.raises(ModelError, match=r"does not fit this backbone: it lacks conv1\.weight"):
        train(small, tmp_path / "model.pt", replace(settings, arch="resnet18"))


@pytest.mark.parametrize("damage", ["cut", "flip", "score"])
def test_a_damaged_checkpoint_is_refused(demo, tmp_path, damage):
    content = bytearray((demo / "model.pt").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "model.pt").write_bytes(content[:-500] if damage == "cut" else content)
    if damage == "score":
        state = torch.load(demo / "model.pt", weights_only=True)
        torch.save(state | {"score": {}}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="damaged"):
        Checkpoint.load(tmp_path / "model.pt")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_seed_repeats_the_run_on_cuda(small, tmp_path):
    runs = [train(small, tmp_path / f"{n}.pt", replace(QUICK, device="cuda")) for n in "ab"]
    assert same_weights(*runs)


def test_training_replaces_no_file_unasked(small, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo / "model.pt", "model.pt")
    assert "already there" in CliRunner().invoke(main, [str(small)]).stderr
    arguments = [str(small), "-o", "model.pt", "--pretrained", "model.pt"]
    assert "would replace the input" in CliRunner().invoke(main, arguments).stderr
    assert (tmp_path / "model.pt").read_bytes() == (demo / "model.pt").read_bytes()


def test_our_own_checkpoint_serves_as_pretrained_weights(demo, tmp_path):
    settings = replace(QUICK, epochs=1, pretrained=demo / "model.pt")
    tuned = train(
        demo / "chips/test", tmp_path / "model.pt", settings, replace(RECIPES["default"], rate=0.0)
    )
    before = Checkpoint.load(demo / "model.pt").network.backbone
    assert tuned.network.backbone.blocks[2][0].weight.equal(before.blocks[2][0].weight)
