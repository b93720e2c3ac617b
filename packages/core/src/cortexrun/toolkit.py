"""What a plugin may use beyond `cortexrun` itself: the parts that commands are built from."""

from cortexrun.commands.model_settings import ModelSettings
from cortexrun.commands.saxe2011.published import Evidence, Published
from cortexrun.commands.saxe2011.senses import SAXE_CITATION, SaxeSense
from cortexrun.components import combine, flag
from cortexrun.differences import Difference, differences
from cortexrun.findings import borrow_figures, timed
from cortexrun.interfaces.analysis import Curves
from cortexrun.interfaces.dataset import Fusible, Overlapping, Tileable
from cortexrun.interfaces.experiment import Device, File, Names, Seed
from cortexrun.interfaces.neurons import Neurons, NeuronSource, Stimuli
from cortexrun.interfaces.presentation import Presentation, Receptors
from cortexrun.interfaces.probes import Probed, Protocol, ResponseChoice
from cortexrun.interfaces.subject import Subject, as_numpy
from cortexrun.learners.model import fit_model
from cortexrun.learners.rules.controls import Random
from cortexrun.learners.whitening import Whitening, WhiteningSettings
from cortexrun.prediction.released import download_all
from cortexrun.prediction.spike_times import SpikeTimes
from cortexrun.probing.electrode import Electrode
from cortexrun.probing.mapping import Mapped, correlated, gated, map_fields
from cortexrun.probing.sizes import LEAST_INDEX, size_measures, suppression_index
from cortexrun.reports.claims import Claim, Verdict, claims_table, judge, judge_bound, tally
from cortexrun.reports.display import text
from cortexrun.senses.batching import fit_together
from cortexrun.senses.denoising import Denoised, denoise
from cortexrun.senses.pipeline import Fitted, Pipeline
from cortexrun.senses.scoring import file_sources
from cortexrun.senses.sense import senses
from cortexrun.senses.training_set import Prepared, TrainingSet, halved, mixed
from cortexrun.subjects.network import NetworkSubject, copy_network
from cortexrun.subjects.run import RunSubject
from cortexrun.support import cache
from cortexrun.support.cache import Entry, cached, code_checksum, digest
from cortexrun.support.exports import on_first_use
from cortexrun.support.fills import fill_values
from cortexrun.support.grids import block_means
from cortexrun.support.groups import grouped
from cortexrun.support.progress import track
from cortexrun.support.threads import MAX_THREADS, in_threads
from cortexrun.support.user_code import file_of, load_from_file
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.trials import run_plan
from cortexrun.tables import Cells

__all__ = [
    "LEAST_INDEX",
    "MAX_THREADS",
    "SAXE_CITATION",
    "Cells",
    "Claim",
    "Curves",
    "Denoised",
    "Device",
    "Difference",
    "Electrode",
    "Entry",
    "Evidence",
    "File",
    "Fitted",
    "Fusible",
    "Mapped",
    "ModelSettings",
    "Names",
    "NetworkSubject",
    "NeuronSource",
    "Neurons",
    "Overlapping",
    "Pipeline",
    "Plan",
    "Prepared",
    "Presentation",
    "Probed",
    "Protocol",
    "Published",
    "Random",
    "Receptors",
    "ResponseChoice",
    "RunSubject",
    "SaxeSense",
    "Seed",
    "SpikeTimes",
    "Stimuli",
    "Subject",
    "Tileable",
    "TrainingSet",
    "Verdict",
    "Whitening",
    "WhiteningSettings",
    "as_numpy",
    "block_means",
    "borrow_figures",
    "cache",
    "cached",
    "claims_table",
    "code_checksum",
    "combine",
    "copy_network",
    "correlated",
    "denoise",
    "differences",
    "digest",
    "download_all",
    "file_of",
    "file_sources",
    "fill_values",
    "fit_model",
    "fit_together",
    "flag",
    "gated",
    "grouped",
    "halved",
    "in_threads",
    "judge",
    "judge_bound",
    "load_from_file",
    "map_fields",
    "mixed",
    "on_first_use",
    "run_plan",
    "senses",
    "size_measures",
    "suppression_index",
    "tally",
    "text",
    "timed",
    "track",
]
