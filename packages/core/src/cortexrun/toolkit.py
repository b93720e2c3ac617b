"""What a plugin may use beyond `cortexrun` itself: the parts that commands are built from."""

from cortexrun.components import combine, flag
from cortexrun.interfaces.dataset import Tileable
from cortexrun.interfaces.experiment import Device, File, Names, Seed
from cortexrun.interfaces.probes import Respond, responses
from cortexrun.interfaces.records import grouped, stamped
from cortexrun.learners.model import fit_model
from cortexrun.learners.rules.controls import Random
from cortexrun.learners.whitening import Whitening, WhiteningSettings
from cortexrun.reports.claims import Claim, Verdict, claims_table, tally
from cortexrun.reports.display import text
from cortexrun.results import borrow_figures, timed
from cortexrun.senses.scoring import CITATION, file_sources
from cortexrun.senses.sense import senses
from cortexrun.senses.training_set import Experience, Prepared, halved, mixed
from cortexrun.support import cache
from cortexrun.support.cache import Entry, cached, code_checksum, digest
from cortexrun.support.exports import on_first_use
from cortexrun.support.fills import fill_values
from cortexrun.support.grids import block_means
from cortexrun.support.progress import track
from cortexrun.support.threads import MAX_THREADS, in_threads
from cortexrun.support.user_code import file_of, load_from_file
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.trials import run_plan

__all__ = [
    "CITATION",
    "MAX_THREADS",
    "Claim",
    "Device",
    "Entry",
    "Experience",
    "File",
    "Names",
    "Plan",
    "Prepared",
    "Random",
    "Respond",
    "Seed",
    "Tileable",
    "Verdict",
    "Whitening",
    "WhiteningSettings",
    "block_means",
    "borrow_figures",
    "cache",
    "cached",
    "claims_table",
    "code_checksum",
    "combine",
    "digest",
    "file_of",
    "file_sources",
    "fill_values",
    "fit_model",
    "flag",
    "grouped",
    "halved",
    "in_threads",
    "load_from_file",
    "mixed",
    "on_first_use",
    "responses",
    "run_plan",
    "senses",
    "stamped",
    "tally",
    "text",
    "timed",
    "track",
]
