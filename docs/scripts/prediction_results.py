"""Write the table of docs/predict.md: our models, their controls and the peers, on held-out data.

    python docs/scripts/prediction_results.py DATA WORK_FOLDER

DATA holds `sounds/natural`, `images/van-hateren`, and under `neurons/` the counts and stimuli of
both sets. StateNet needs what `statenet.py` names, and ResNet-18 what `networks.py` does.
Whatever the work folder already holds is not run again.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from common import fill, table

import cortexrun
from cortexrun.prediction.scores import correlations, mean_with_interval, summarise

SCRIPTS = Path(__file__).parent
TEST_SOUNDS = [17, 18, 19]
TEST_RECORDINGS = ["ay3_u002", "ay4_u006", "ay5_u005"]
RESNET_LAYERS = ["act1", "maxpool", "layer1", "layer2", "layer3", "layer4"]
HEADER = ["Held-out data, read-out", "Receptors alone", "Untrained", "Learned", "Gain", "Peer"]


def kept(folder, experiment, **settings):
    """Run an experiment into a folder, unless it is there."""
    if not folder.exists():
        cortexrun.run(experiment, **settings).save(folder, report=False)
    return cortexrun.load(folder)


def row(label, result, measure, peer):
    """Spell a result's scores, and its paired gain over the untrained twin."""
    scores = [result.metrics[measure + kind] for kind in ("_ln", "_control", "")]
    gain = [result.metrics[f"{measure}_over_control{end}"] for end in ("", "_low", "_high")]
    return [label, *(f"{x:.3f}" for x in scores), "{:.3f} ({:.3f} to {:.3f})".format(*gain), peer]


def ns1_rows(data, work):
    """Score both read-outs on the test sounds, beside StateNet, with the published ceiling."""
    counts, sounds = data / "neurons/ns1/counts_5ms.npz", data / "neurons/ns1/wav"
    if not (saved := work / "statenet.npz").exists():
        subprocess.run([sys.executable, SCRIPTS / "statenet.py", counts, sounds, saved], check=True)
    peer, responses = np.load(saved), summarise(np.load(counts)["counts"][:, TEST_SOUNDS], 21 / 5)

    def scores(predictions):
        rows = predictions.reshape(len(predictions), -1).T
        raw = correlations(rows, responses.mean, responses.stimulus, 0)
        return raw / responses.ceilings(within=True)

    theirs = scores(peer["predictions"])
    print(f"StateNet: {peer['epochs']} epochs, {peer['cpu_seconds']:.0f} s of CPU")
    kept(work / "a1", "audio-a1", preset="predict", data=data / "sounds/natural")
    settings = {"sense": "audio-a1", "model": work / "a1", "neurons": counts, "stimuli": sounds}
    settings |= {"bin_ms": 5, "smooth_ms": 21, "test": TEST_SOUNDS, "fields": False}
    for read_out in ("linear", "shared"):
        result = kept(work / f"ns1-{read_out}", "predict", **settings, read_out=read_out)
        ours = scores(result.arrays["predictions"][:, TEST_SOUNDS])
        print(read_out, "less StateNet:", np.round(mean_with_interval(ours - theirs, 0), 3))
        label = f"NS1, sounds 17 to 19, {read_out}"
        yield row(label, result, "cc_norm_within", f"{theirs[0].mean():.3f}, StateNet")


def henaff_rows(data, work):
    """Score the test recordings, one movie left out, beside ResNet-18's best layer."""
    folder = data / "neurons/henaff2021"
    kept(work / "v1", "vision-rf", preset="predict", data=data / "images/van-hateren")
    settings = {"sense": "vision-rf", "neurons": folder / "counts.npz", "fields": False}
    settings |= {"stimuli": folder / "images_128.npz", "groups": folder / "images.csv"}
    settings |= {"variable": TEST_RECORDINGS, "min_ceiling": 0.7}
    ours = kept(work / "henaff", "predict", **settings, model=work / "v1")
    settings |= {"model": f"{SCRIPTS / 'networks.py'}:build", "layer": RESNET_LAYERS}
    found = []
    for side in (128, 224):
        layers = kept(work / f"resnet-{side}", "predict", **settings, side=side).tables["layers"]
        print(side, layers.rows, sep="\n")
        found += [(x.cc_norm, x.layer, side) for x in layers.rows.itertuples()]
    peer = "{:.3f}, ResNet-18's `{}` at {} pixels".format(*max(found))
    yield row("Henaff, three recordings, linear", ours, "cc_norm", peer)


if __name__ == "__main__":
    places = [Path(x) for x in sys.argv[1:]]
    fill("predict.md", {"scores": table(HEADER, [*ns1_rows(*places), *henaff_rows(*places)])})
