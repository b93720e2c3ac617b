"""Train deepstrf's StateNet on NS1 until it stops improving, and save its predictions.

    python docs/scripts/statenet.py COUNTS.npz WAV_FOLDER OUT.npz

StateNet (Rancon et al. 2025) is a recurrent network that learns from the spikes. It is under the
GPL and no dependency of ours: `pip install --no-deps deepstrf einops mambapy huggingface_hub`.
"""

import copy
import sys
import time
import types
from pathlib import Path

import numpy as np
import soundfile
import torch

from cortexrun_audio_a1.datasets import Sounds

TRAIN, STOP, TEST = list(range(14)), [14, 15, 16], [17, 18, 19]
PATIENCE = 30  # epochs
FRONT_END = Sounds(
    channels=34, low_hz=500, high_hz=22627, spacing="log", frame_ms=5, window_ms=10, adaptation_ms=0
)


def cochleagrams(folder):
    """Return (sounds, 1, channels, bins), standardised, each frame ending where its bin ends."""
    waves, rates = zip(*map(soundfile.read, sorted(Path(folder).glob("*.wav"))), strict=True)
    rate = rates[0]
    level = FRONT_END.level([waves[i] for i in TRAIN], rate)
    padded = [np.pad(wave, round(0.005 * rate)) for wave in waves]
    sheets = np.stack([FRONT_END.sheet(wave, rate, level)[:, :1000] for wave in padded])
    return torch.tensor((sheets - sheets[TRAIN].mean()) / sheets[TRAIN].std())[:, None]


def train(sheets, counts):
    """Return the predictions (neurons, sounds, bins) for the test sounds, and the epochs run."""
    sys.modules.setdefault("torchaudio", types.ModuleType("torchaudio"))  # imported, never used
    from deepSTRF.models.audio import StateNet
    from deepSTRF.utils import hanning_smooth

    torch.manual_seed(0)
    rates = hanning_smooth(torch.tensor(counts.mean(axis=2)).float(), 21, 5).transpose(0, 1)
    net = StateNet(n_frequency_bands=sheets.shape[2], out_neurons=len(counts))
    optimiser = torch.optim.Adam(net.parameters(), lr=1e-3)

    def error(sounds):
        return (net(sheets[sounds])[:, :, 0] - rates[sounds]).square().mean()

    least, best, epoch = np.inf, 0, 0
    while epoch < best + PATIENCE:
        epoch += 1
        for index in torch.randperm(len(TRAIN)).tolist():
            optimiser.zero_grad()
            error([TRAIN[index]]).backward()
            optimiser.step()
        with torch.no_grad():
            if (now := float(error(STOP))) < least:
                least, best, weights = now, epoch, copy.deepcopy(net.state_dict())
        print(f"epoch {epoch}: {now:.5f}", flush=True)
    net.load_state_dict(weights)
    with torch.no_grad():
        return net(sheets[TEST])[:, :, 0].transpose(0, 1).numpy(), epoch


if __name__ == "__main__":
    counts_file, wav_folder, out = sys.argv[1:]
    inputs = cochleagrams(wav_folder), np.load(counts_file)["counts"]
    start = time.process_time()
    predictions, epochs = train(*inputs)
    np.savez(out, predictions=predictions, epochs=epochs, cpu_seconds=time.process_time() - start)
