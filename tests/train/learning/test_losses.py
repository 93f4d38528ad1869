import pytest
import torch
from pytorch_ood.loss import LogitNorm
from torch.distributions import Dirichlet, kl_divergence

from sar_train.learning.losses import edl, logit_norm, umse

LOGITS = torch.tensor([[4.0, -1, 0.5], [0.2, 2, 7], [-1, -2, -3]])
LABELS = torch.tensor([0, 1, 2])


def test_umse_is_the_expected_squared_error_under_the_dirichlet():
    torch.manual_seed(0)
    samples = Dirichlet(LOGITS.relu() + 1).sample((300_000,))
    sampled = (samples - torch.eye(3)[LABELS]).square().sum(2).mean()
    assert umse(LOGITS, LABELS).item() == pytest.approx(sampled.item(), abs=2e-3)


@pytest.mark.parametrize(("epoch", "weight"), [(1, 0.1), (5, 0.5), (10, 1), (40, 1)])
def test_edl_adds_the_annealed_divergence(epoch, weight):
    misleading = torch.tensor([[1, 1, 1.5], [1.2, 1, 8], [1, 1, 1]])
    divergence = kl_divergence(Dirichlet(misleading), Dirichlet(torch.ones(3))).mean()
    expected = umse(LOGITS, LABELS) + weight * divergence
    torch.testing.assert_close(edl(LOGITS, LABELS, epoch), expected)


def test_logit_norm_matches_pytorch_ood():
    torch.testing.assert_close(logit_norm(LOGITS, LABELS, 1), LogitNorm(t=0.1)(LOGITS, LABELS))
