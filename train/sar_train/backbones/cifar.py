"""The networks of Yu et al. 2023, for 32 px images."""

from torch import Tensor, nn

from sar_train.backbones.networks import from_torchvision

_VGG11_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))


def resnet18(classes: int) -> nn.Module:
    """With a 3×3 stem and no max-pool."""
    model = from_torchvision("resnet18", classes)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return model


class Vgg11(nn.Module):
    """With batch norm, and one linear layer as its head."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for stage in _VGG11_STAGES:
            for width in stage:
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                self.features.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(True)])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.fc = nn.Linear(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.features(images).mean((2, 3)))
        return logits
