"""Core's own components, registered like any plugin's."""

from cortexrun import Experiment, Learner, hookimpl
from cortexrun.commands.compare import Compare
from cortexrun.commands.leaderboard.command import Leaderboard
from cortexrun.commands.measure import Measure
from cortexrun.commands.predict import Predict
from cortexrun.commands.probe import Probe
from cortexrun.commands.redraw import Redraw
from cortexrun.commands.reproduce import Reproduce
from cortexrun.commands.rerun import Rerun
from cortexrun.commands.saxe2011.transfer import Transfer
from cortexrun.commands.sweep import Sweep
from cortexrun.learners.rules.controls import Pca, Random
from cortexrun.learners.rules.ica import Ica
from cortexrun.learners.rules.kmeans import KMeans
from cortexrun.learners.rules.matching_pursuit import MatchingPursuit
from cortexrun.learners.rules.sparse_autoencoder import SparseAutoencoder
from cortexrun.learners.rules.sparse_coding import SparseCoding
from cortexrun.learners.rules.sparse_rbm import SparseRbm
from cortexrun.learners.rules.temporal_prediction import TemporalPrediction
from cortexrun.learners.rules.topographic_ica import TopographicIca


@hookimpl
def cortexrun_learners() -> list[type[Learner]]:
    papers: list[type[Learner]] = [Ica, KMeans, SparseCoding, SparseAutoencoder, SparseRbm]
    return [*papers, MatchingPursuit, TemporalPrediction, TopographicIca, Pca, Random]


@hookimpl
def cortexrun_experiments() -> list[type[Experiment]]:
    measuring: list[type[Experiment]] = [Measure, Probe, Predict]
    return [*measuring, Compare, Sweep, Transfer, Leaderboard, Reproduce, Rerun, Redraw]
