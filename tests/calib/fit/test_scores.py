import numpy as np
import pytest
import torch
from pytorch_ood import detector

from sar_calib.fit.network import Readout, feature_norm
from sar_calib.fit.scores import SCORES, ModelParts, Reference, score_type
from sar_calib.fit.scores.combined import PROTOTYPES
from sar_runtime import SarError


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def head():
    torch.manual_seed(0)
    return torch.nn.Linear(16, 4)


def readout_of(head, features):
    norms = {"early": features[:, :4].sum(1) + 1, "last": features.sum(1) + 1}
    return Readout(head(features), features, norms)


@pytest.fixture
def reference(head):
    labels = torch.arange(400) % 4
    features = (torch.randn(400, 16) + 4 * torch.rand(4, 16)[labels]).relu()
    return Reference(readout_of(head, features), labels)


@pytest.fixture
def new(head):
    return readout_of(head, 4 * torch.rand(50, 16))


@pytest.fixture
def score(head, reference, new):
    def compute(name, evidential=False, readout=new):
        parts = ModelParts(head, "early", evidential)
        kind = score_type(name, parts)
        return kind(parts, kind.fit(parts, reference))(readout)

    return compute


# pytorch-ood's scores rise for unknowns, so each of these comparisons has a minus sign.
@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("msp", detector.MaxSoftmax),
        ("max_logit", detector.MaxLogit),
        ("energy", detector.EnergyBased),
    ],
)
def test_logit_scores_match_pytorch_ood(score, head, new, name, theirs):
    torch.testing.assert_close(score(name), -theirs(head)(new.feature))


def test_odin_is_a_rising_function_of_pytorch_oods(score, head, new):
    theirs = -detector.ODIN(head.double(), eps=0, temperature=1000)(new.feature.double())
    torch.testing.assert_close(score("odin_temperature"), (1000 * (1 - 1 / (4 * theirs))).float())


def test_react_matches_pytorch_ood(score, head, reference, new):
    ceiling = float(reference.readout.feature.quantile(0.9))
    theirs = detector.ReAct(torch.nn.Identity(), head, threshold=ceiling)
    torch.testing.assert_close(score("energy_react"), -theirs(new.feature))


def test_dice_matches_pytorch_ood(score, head, reference, new):
    theirs = detector.DICE(None, head.weight, head.bias, p=0.9)
    theirs.fit_features(reference.readout.feature, reference.labels)
    torch.testing.assert_close(score("energy_dice"), -theirs.predict_features(new.feature))


def test_knn_matches_pytorch_ood(score, reference, new):
    theirs = detector.KNN(None, k=1).fit_features(reference.readout.feature, reference.labels)
    torch.testing.assert_close(score("knn"), -theirs.predict_features(new.feature).float())


def test_mahalanobis_matches_pytorch_ood(score, reference, new):
    theirs = detector.Mahalanobis(None).fit_features(reference.readout.feature, reference.labels)
    # Theirs is half the squared distance, in a scatter matrix that is not divided by the count.
    expected = -2 * len(reference.labels) * theirs.predict_features(new.feature)
    torch.testing.assert_close(score("mahalanobis"), expected, rtol=1e-3, atol=0)


def test_the_umse_papers_scores_on_a_worked_example(score):
    readout = Readout(torch.tensor([[5.0, 1, -3, 0]]), torch.tensor([[3.0, 4]]), {})
    got = {n: score(n, True, readout).item() for n in ("msp", "evidence", "max_norm", "dml")}
    assert got == pytest.approx({"msp": 6 / 10, "evidence": 1 - 4 / 10, "max_norm": 5, "dml": 10})


@pytest.mark.parametrize("name", ["msp", "odin_temperature", "energy"])
def test_norm_replacement_scales_the_feature(score, head, new, name):
    scaled = new.feature * (new.norms["early"] / new.norms["last"])[:, None]
    expected = score(name, readout=readout_of(head, scaled))
    torch.testing.assert_close(score(f"{name}_replaced"), expected)


def test_feature_norm_is_the_mean_of_rectified_channel_norms():
    z = torch.tensor([[[[3.0, -9], [4, 0]], [[-1, -1], [-1, 1]]]])
    assert feature_norm(z).tolist() == [(5 + 1) / 2]


def test_each_part_moves_the_combined_score(score, new):
    whole = score("combined", True)
    weaker = Readout(new.logits, new.feature, {"early": new.norms["early"] / 16})
    torch.testing.assert_close(score("combined", True, weaker), whole - float(np.log(2)))
    surer = Readout(new.logits + 9, new.feature, new.norms)
    assert (score("combined", True, surer) > whole).all()
    stranger = Readout(new.logits, torch.eye(16)[:1].expand(50, -1), new.norms)
    assert (score("combined", True, stranger) < whole).all()


def test_prototypes_are_bounded(head):
    many = Reference(readout_of(head, torch.rand(4000, 16)), torch.arange(4000) % 4)
    state = SCORES["combined"].fit(ModelParts(head, "last", True), many)
    assert state["prototypes"].shape == (16, PROTOTYPES)


@pytest.mark.parametrize("name", SCORES)
def test_scores_stay_finite_on_dead_and_huge_features(score, head, name):
    extremes = readout_of(head, torch.tensor([[0.0], [1e4]]).expand(2, 16))
    assert score(name, True, extremes).isfinite().all()


def test_evidence_is_refused_without_evidence(score):
    with pytest.raises(SarError, match="trained on evidence"):
        score("evidence")
