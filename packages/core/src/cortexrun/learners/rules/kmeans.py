"""K-means: each centroid moves to the mean of the samples nearest to it."""

from __future__ import annotations

import math

from pydantic import Field

from cortexrun.hardware import argmax, chunk_rows, matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.stack import Batch, Stack, standardised
from cortexrun.learners.training import StackedLearner, State, batch_field, steps_field

_PRIOR = 0.7  # imagined samples, as a share of an average cluster, at a rate of 1


class KMeans(StackedLearner):
    """K-means clustering, with a centroid for each unit.

    Centroids start by greedy k-means++ if the data has clusters or few samples, else near its mean.
    Running means over batches move them, and one exact pass over all the data ends the fit. A unit
    responds by how much nearer than average its centroid is.
    """

    name = "kmeans"
    citation = (
        "Lloyd (1982). Least squares quantization in PCM. IEEE Transactions on Information Theory "
        "28:129-137."
    )
    saved = ("centroids", "counts", "prior")

    steps: int = steps_field(150)
    batch_size: int = batch_field(2048)
    learning_rate: float = Field(
        default=0.2, gt=0, le=1, description="Weight of the newest batch in the running means."
    )

    def start(self, stack: Stack) -> State:
        pool = stack.take(stack.shuffle()[:, : max(2048, 4 * self.units)]).samples.float()
        # Far from any cluster, a centroid placed on a sample would keep that sample alone.
        centroids = 0.01 * stack.normal(self.units, stack.components)
        luck = stack.uniform(self.units, 6 + int(2 * math.log(self.units)))
        clustered = has_clusters(pool) | (stack.samples < 20 * self.units)
        if clustered.any():
            centroids = torch.where(clustered, mend(pool, seed_centroids(pool, luck)), centroids)
        return {
            "centroids": centroids,
            "counts": stack.full(self.units, 1),
            "prior": ~clustered * (_PRIOR * stack.batch_size / self.units),
        }

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        centroids, running = state["centroids"], state["counts"]
        sums, counts = cluster_sums(batch.samples, centroids)
        # A few imagined samples at the mean, fading with the rate, keep a small cluster from
        # following its batch's noise out to where no sample is.
        counts += state["prior"] * rate
        running.lerp_(counts, rate)
        centroids.add_(rate * (sums - counts * centroids) / running.clamp_min(1e-30))

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        nearest = closeness(samples, state["centroids"]).amax(dim=-1)
        return (samples.square().sum(dim=-1) - 2 * nearest).mean(dim=-1)

    def finish(self, stack: Stack, state: State) -> State:
        centroids = state["centroids"]
        sums, counts = torch.zeros_like(centroids), stack.full(self.units, 1)
        for chunk in stack.exact_chunks(chunk_rows(stack.device, stack.models * self.units)):
            more = cluster_sums(chunk.expand(stack.models, -1, -1), centroids)
            sums, counts = sums + more[0], counts + more[1]
        if stack.problem.start is None:  # a resumed model moves only as fast as its rate allows
            centroids.copy_(torch.where(counts > 0, sums / counts, centroids))
        return {"filters": centroids * stack.scale + stack.mean, "unused": counts == 0}

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        distances = torch.cdist(standardised(data, weights), weights.state["centroids"])
        return (distances.mean(dim=1, keepdim=True) - distances).relu()


def closeness(batch: torch.Tensor, centroids: torch.Tensor) -> torch.Tensor:
    """Return x.c - |c|^2 / 2, (models, samples, units), which is largest for the nearest."""
    offsets = centroids.square().sum(dim=-1)[:, None] / -2
    return matmul(batch, centroids.to(batch.dtype).mT, add=offsets)


def cluster_sums(batch: torch.Tensor, centroids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the sum (models, units, components) and count (models, units, 1) of each cluster."""
    models, units, _ = centroids.shape
    first = torch.arange(models, device=batch.device)[:, None] * units
    nearest = (argmax(closeness(batch, centroids)) + first).flatten()
    sums = torch.zeros_like(centroids).flatten(0, 1)
    sums.index_add_(0, nearest, batch.flatten(0, 1).float())
    counts = sums.new_zeros(len(sums)).index_add_(0, nearest, sums.new_ones(len(nearest)))
    return sums.view_as(centroids), counts.view(models, units, 1)


def has_clusters(pool: torch.Tensor) -> torch.Tensor:
    """Say, (models, 1, 1), whether centred samples lie much nearer a neighbour than the origin."""
    probes = pool[:, :256]
    gains = closeness(probes, pool)
    gains.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
    share = 2 * gains.amax(dim=-1) / probes.square().sum(dim=-1).clamp_min(1e-30)
    return (share.median(dim=1).values > 0.5).view(-1, 1, 1) | (pool.shape[2] < 16)


def seed_centroids(pool: torch.Tensor, luck: torch.Tensor) -> torch.Tensor:
    """Choose centroids from a pool (models, samples, components) by greedy k-means++.

    `luck` (models, units, trials) is uniform. Each round draws its trials in proportion to their
    squared distance from the centroids so far, and keeps the one that lowers the total most.
    """
    models = torch.arange(len(pool), device=pool.device)
    lengths, columns = pool.square().sum(dim=-1), pool.mT.contiguous()
    nearest = torch.full_like(lengths, 1.0) * (4 * lengths.amax(dim=1, keepdim=True))
    chosen = []
    for draws in luck.unbind(dim=1):
        totals = nearest.cumsum(dim=1)
        trials = torch.searchsorted(totals, draws * totals[:, -1:]).clamp_max_(pool.shape[1] - 1)
        points = pool[models[:, None], trials]
        distances = matmul(-2 * points, columns).add_(lengths[:, None])
        distances.add_(lengths.gather(1, trials)[..., None]).clamp_min_(0)
        distances = torch.minimum(distances, nearest[:, None])
        best = distances.sum(dim=-1).argmin(dim=1)
        nearest = distances[models, best]
        chosen.append(points[models, best])
    return torch.stack(chosen, dim=1)


def mend(pool: torch.Tensor, centroids: torch.Tensor) -> torch.Tensor:
    """Move the least useful centroid to the farthest sample, while that finds a missed cluster.

    k-means++ now and then gives one cluster two centroids and another none, which no later step
    can undo. A move must gain several times what it loses, which a mere outlier does not.
    """
    models, units = torch.arange(len(pool), device=pool.device), centroids.shape[1]
    parts = pool.split(chunk_rows(pool.device, len(pool) * units), dim=1)
    for _ in range(units - 1):
        pairs = [torch.cdist(part, centroids).topk(2, dim=-1, largest=False) for part in parts]
        distances, nearest = (torch.cat(x, dim=1) for x in zip(*pairs, strict=True))
        first, second = distances.square().unbind(dim=-1)
        losses = first.new_zeros(len(pool), units).scatter_add_(1, nearest[..., 0], second - first)
        loss, idlest = losses.min(dim=1)
        farthest = pool[models, first.argmax(dim=1)]
        gains = (first - (pool - farthest[:, None]).square().sum(dim=-1)).relu()
        better = gains.sum(dim=1) - gains.amax(dim=1) > 4 * loss
        if not better.any():
            break
        centroids[models[better], idlest[better]] = farthest[better]
    return centroids
