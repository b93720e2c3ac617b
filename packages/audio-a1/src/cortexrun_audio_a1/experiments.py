"""The audio-a1 experiment and its presets."""

from cortexrun import Preset
from cortexrun.toolkit import SaxeSense
from cortexrun_audio_a1 import paper
from cortexrun_audio_a1.analyses import A1Protocol
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_audio_a1.neurons import AuditoryNeurons
from cortexrun_audio_a1.recorded import RecordedStrfs
from cortexrun_audio_a1.sources import SIMULATED
from cortexrun_audio_a1.speaker import Speaker

_PAPER_SIZE = {
    "algo": "sparse-rbm",
    "data": SIMULATED,
    "samples": 50_000,
    "components": 200,
    "units": 200,
}

# Chosen by cross-validation on NS1's sounds 0 to 16. Speech at 16 kHz would not reach the top.
_PREDICT = Preset(
    settings={"algo": "matching-pursuit", "data": SIMULATED[:1], "samples": 50_000}
    | {"channels": 34, "low_hz": 500.0, "high_hz": 22_627.0, "spacing": "log", "front_end": "fft"}
    | {"frame_ms": 5.0, "window_ms": 8.0, "frames": 10, "adaptation_ms": 50.0}
    | {"components": 128, "noise_floor": 15, "units": 128},
    learners={"matching-pursuit": {"active": 4}},
)


class AudioA1(SaxeSense):
    """Learn spectrotemporal receptive fields from sound and score them against A1."""

    name = "audio-a1"
    dataset = Sounds
    presentation = Speaker
    protocol = A1Protocol
    neuron_source = AuditoryNeurons
    recording = RecordedStrfs
    presets = {
        "best": Preset(  # tuned by docs/sweeps/audio-a1.toml; its learner chosen on NS1
            settings=_PAPER_SIZE
            | {"algo": "kmeans", "components": 850, "noise_floor": 280}
            | {"log_floor_db": -35.0, "adaptation_ms": 40.0},
            learners={
                "matching-pursuit": {"noise_floor": 290, "units": 155}
                | {"active": 32, "batch_size": 2048, "annealing": 3.0},
                "random": {"components": 400},
                "ica": {"components": 200},
                "pca": {"components": 200},
                "topographic-ica": {"components": 196},
                "kmeans": {"components": 400},
                "temporal-prediction": {"future": 6, "weight_cost": 3e-5},
                "sparse-autoencoder": {"target_activation": 0.02},
                "sparse-rbm": {
                    "target_activation": 0.02,
                    "visible_scale": 0.7,
                    "weight_decay": 0.2,
                    "learning_rate": 0.6,
                    "steps": 360,
                },
            },
        ),
        "predict": _PREDICT,
        "paper": paper.PRESET,
    }
    published = paper.PUBLISHED
    sweep_settings = {"probe": False, "adaptive_rounds": 0}
    sanity_minimum = 0.65
    selection = ("temporal_mtf_db", "spectral_mtf_db", "asymmetry_l1", "width_slope")
    standardise = True
    sanity = "localisation"
    headline = {
        "temporal_mtf_db": "Temporal (dB)",
        "temporal_peak_hz": "Peak (Hz)",
        "spectral_mtf_db": "Spectral (dB)",
        "width_slope": "Slope",
        "asymmetry_l1": "FM direction L1",
        "asymmetry_l1_floor95": "FM direction floor",
        "localisation": "Localisation",
    }
    ablations = {
        "No logarithm": {"compression": "none"},
        "No adaptation": {"adaptation_ms": 0},
        "No rectification": {"rectify": False},
        "No noise floor": {"noise_floor": 0},
        "No learning": {"algo": "random"},
    }
    small = {
        "data": SIMULATED[:1],
        "samples": 2000,
        "components": 16,
        "noise_floor": 0,
        "units": 12,
        "channels": 24,
        "frames": 10,
        "probe": False,
    }
