"""Pretrained ImageNet networks that take images (n, 3, 224, 224) in [0, 1] and give 1,000 scores.

The weights download from huggingface.co on first use. `build` needs `pip install huggingface_hub`,
and the other two `pip install transformers`. Each can be named as `docs/scripts/networks.py:build`.
"""

import torch
from safetensors.torch import load_file
from torch import nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SPREAD = (0.229, 0.224, 0.225)


class Standardise(nn.Module):
    """Subtracts each colour's mean and divides by its spread."""

    def __init__(self, mean=IMAGENET_MEAN, spread=IMAGENET_SPREAD):
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("spread", torch.tensor(spread)[:, None, None], persistent=False)

    def forward(self, images):
        return (images - self.mean) / self.spread


class Block(nn.Module):
    """Two 3 x 3 convolutions and a shortcut (He et al., 2016)."""

    def __init__(self, n_in, n_out):
        super().__init__()
        stride = 1 if n_in == n_out else 2
        self.conv1 = nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(n_out)
        self.conv2 = nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(n_out)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(n_in, n_out, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(n_out))

    def forward(self, x):
        branch = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return branch.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """ResNet-18, with its layers named as in timm and torchvision."""

    def __init__(self):
        super().__init__()
        self.standardise = Standardise()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.act1 = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward_features(self, images):
        """Return the last maps, (n, 512, rows / 32, columns / 32)."""
        x = self.maxpool(self.act1(self.bn1(self.conv1(self.standardise(images)))))
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))

    def forward(self, images):
        return self.fc(self.forward_features(images).mean(dim=(2, 3)))


class Classifier(nn.Module):
    """An image classifier of the transformers library, behind its standardisation."""

    def __init__(self, name, standardise):
        from transformers import AutoModelForImageClassification

        super().__init__()
        self.standardise = standardise
        self.model = AutoModelForImageClassification.from_pretrained(name)

    def forward(self, images):
        return self.model(self.standardise(images)).logits


def build():
    """Return timm/resnet18.a1_in1k."""
    from huggingface_hub import hf_hub_download

    net = ResNet18()
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return net.eval()


def resnet50():
    """Return microsoft/resnet-50."""
    return Classifier("microsoft/resnet-50", Standardise()).eval()


def vit():
    """Return google/vit-base-patch16-224."""
    return Classifier("google/vit-base-patch16-224", Standardise((0.5,) * 3, (0.5,) * 3)).eval()


class Whisper(nn.Module):
    """The encoder of openai/whisper-tiny behind its spectrogram, for waveforms at 16 kHz.

    Sounds keep their own length, where the library would pad each to 30 s.
    """

    def __init__(self, name="openai/whisper-tiny"):
        from transformers import WhisperFeatureExtractor, WhisperModel

        super().__init__()
        encoder = WhisperModel.from_pretrained(name).encoder
        mels = WhisperFeatureExtractor.from_pretrained(name).mel_filters
        self.register_buffer("mels", torch.tensor(mels.T, dtype=torch.float32))
        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("positions", encoder.embed_positions.weight.detach())
        self.conv1 = nn.Sequential(encoder.conv1, nn.GELU())
        self.conv2 = nn.Sequential(encoder.conv2, nn.GELU())
        self.layers, self.layer_norm = encoder.layers, encoder.layer_norm

    def forward(self, waves):
        power = torch.stft(waves, 400, 160, window=self.window, return_complex=True).abs() ** 2
        levels = (self.mels @ power[..., :-1]).clamp(min=1e-10).log10()
        levels = levels.maximum(levels.amax(dim=(1, 2), keepdim=True) - 8)
        tokens = self.conv2(self.conv1((levels + 4) / 4)).mT
        tokens = tokens + self.positions[: tokens.shape[1]]
        for layer in self.layers:
            tokens = layer(tokens, None)
        return self.layer_norm(tokens)
