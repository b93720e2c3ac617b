"""One run of `surround`: learn the weights, set their strengths, and probe every circuit."""

import numpy as np
import torch

from cortexrun import InputError, Result, hardware
from cortexrun.toolkit import timed
from cortexrun_vision_cnnex.surround import anatomy, protocols, scenes, summary, wiring
from cortexrun_vision_cnnex.surround.circuits import calibrate
from cortexrun_vision_cnnex.surround.findings import compare
from cortexrun_vision_cnnex.surround.origin import open_run
from cortexrun_vision_cnnex.surround.settings import SurroundSettings
from cortexrun_vision_cnnex.surround.sheet import Sheet

MOST_WEIGHTS = 2**27  # half a gigabyte a copy: 1,655 units at a reach of 3, and 3,861 at 1


@torch.no_grad()
def run(settings: SurroundSettings) -> Result:
    """Learn, calibrate, probe and score. No strength is set with the macaque's cells in view."""
    device, seconds = hardware.device(settings.device), dict[str, float]()
    origin = open_run(settings.run_dir, settings.data)
    fields = torch.tensor(origin.fields)
    if (count := (len(fields) * (2 * settings.reach + 1)) ** 2) > MOST_WEIGHTS:
        raise InputError(
            f"--reach {settings.reach} joins the {len(fields):,} units of {settings.run_dir} by "
            f"{count:,} weights, and the limit is {MOST_WEIGHTS:,}. Lower --reach, or learn fewer "
            "--units."
        )
    unit_length = torch.nn.functional.normalize(fields.flatten(1).double(), eps=1e-300)
    sheet = Sheet(unit_length.view_as(fields).to(device, torch.float32), origin.receptors)
    rng = np.random.default_rng(settings.seed)
    with timed(seconds, "reading"):
        split = scenes.split(origin, settings.images, settings.reach, rng)
    with timed(seconds, "weights"):
        hebbian = wiring.learn_weights(sheet, split.weights, settings.reach, settings.samples, rng)
    with timed(seconds, "strengths"):
        circuits = calibrate(sheet, hebbian, split, settings.samples, rng)
    if circuits.silent.all():
        raise InputError(
            f"No field of {settings.run_dir} responds to its images. Learn them again."
        )
    with timed(seconds, "probing"):
        contrast = split.weights.contrast(settings.contrast_percentile)
        probed = protocols.probe(sheet, circuits, settings.reach, contrast)
    with timed(seconds, "measuring"):
        scale = settings.arcmin_per_pixel or origin.result.metrics.get("arcmin_per_pixel", np.nan)
        found = compare(circuits, probed, sheet.centres(), scale)
        orientations = found.units["grating_orientation_deg"].to_numpy()
        traced = anatomy.trace(
            circuits.weights["paper"], sheet.side, sheet.centres(), orientations, found.kept
        )
        result = summary.report(
            f"Surrounds for {origin.result.title}", found, traced, settings.seed
        )
    result.metrics |= {
        "images_weights": float(len(split.weights)),
        "images_strengths": float(len(split.strengths)),
        "images_test": float(len(split.test)),
        "grating_contrast": contrast,
    }
    result.tensors["laterals"] = {"weights": hebbian.numpy()} | {
        name: x.numpy() for name, x in circuits.parameters().items()
    }
    result.warnings[:0] = split.warnings
    if 0 < (adaptation := origin.receptors.adaptation_px) < sheet.side:
        result.warnings.append(
            f"The gratings bypass the run's --adaptation-px {adaptation:g}, which is narrower than "
            f"a patch and would weaken coarse ones. Learn with {sheet.side} or more, or with 0."
        )
    result.data, result.seconds, result.device = origin.sources, seconds, hardware.describe(device)
    return result
