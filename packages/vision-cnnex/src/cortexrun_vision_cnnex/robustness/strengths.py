"""The paper's laterals on the paper's network, and its grid search for their strengths."""

import copy
import itertools

import torch
from torch import Tensor

from cortexrun_vision_cnnex.cnn.network import PaperCNN
from cortexrun_vision_cnnex.laterals.batches import inputs
from cortexrun_vision_cnnex.laterals.hebbian import Modulation, modulate
from cortexrun_vision_cnnex.laterals.module import WithLaterals
from cortexrun_vision_cnnex.robustness.fast_laterals import FastHebbianRule
from cortexrun_vision_cnnex.settings import STRENGTHS, SURROUNDS


@torch.no_grad()
def learn_weights(net: PaperCNN, images: Tensor) -> dict[str, Tensor]:
    """Apply equation 3 to both layers' feedforward responses, in one pass."""
    rules = {name: FastHebbianRule(size) for name, size in SURROUNDS.items()}
    for batch in inputs(net, images):
        first = net.first(batch)
        rules["relu1"].update(first)
        rules["relu2"].update(net.second(first))
    return {name: rule.weights() for name, rule in rules.items()}


@torch.no_grad()
def grid_accuracy(
    net: PaperCNN, laterals: dict[str, Modulation], images: Tensor, labels: Tensor
) -> Tensor:
    """Return the per cent correct for each pair of STRENGTHS, (first layer, second layer).

    A layer's drive does not depend on its own strength, so each is computed once.
    """
    found = []
    for batch in inputs(net, images):
        first = net.first(batch)
        answers = []
        first_drive = laterals["relu1"].drive(first)
        for first_strength in STRENGTHS:
            second = net.second(modulate(first, first_drive, first_strength))
            second_drive = laterals["relu2"].drive(second)
            for second_strength in STRENGTHS:
                scores = net.readout(modulate(second, second_drive, second_strength))
                answers.append(scores)
        found.append(torch.stack(answers).argmax(dim=2))
    correct = (torch.cat(found, dim=1) == labels).sum(dim=1).cpu()
    return 100 * correct.view(len(STRENGTHS), -1) / len(labels)


def with_best_strengths(
    net: PaperCNN, laterals: dict[str, Modulation], images: Tensor, labels: Tensor
) -> WithLaterals:
    """Return the model with the pair of strengths that labels most images; the weaker if tied."""
    table = grid_accuracy(net, laterals, images, labels)
    best = max(itertools.product(range(len(STRENGTHS)), repeat=2), key=lambda x: (table[x], x))
    model = WithLaterals(copy.deepcopy(net), laterals)
    for (name, lateral), index in zip(laterals.items(), best, strict=True):
        lateral.strength.fill_(STRENGTHS[index])
        model.chosen[name] = {"strength": STRENGTHS[index]}
    return model
