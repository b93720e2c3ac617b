"""`add_laterals`: lateral connections for any torch network, learned without labels."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun.toolkit import copy_network
from cortexrun_vision_cnnex.laterals import context, search
from cortexrun_vision_cnnex.laterals.batches import Images, as_input, batches
from cortexrun_vision_cnnex.laterals.context_rule import ContextRule
from cortexrun_vision_cnnex.laterals.copying import require_same, responses
from cortexrun_vision_cnnex.laterals.hebbian import HebbianRule, Modulation, Wiring, rewired
from cortexrun_vision_cnnex.laterals.layers import layer_names, observe
from cortexrun_vision_cnnex.laterals.module import Lateral, WithLaterals, full_precision
from cortexrun_vision_cnnex.noise import corrupt_in_range
from cortexrun_vision_cnnex.settings import CLEAN

Rule = Literal["context", "paper"]

USUAL_WINDOW_UNITS = 1200  # the context rule's default window holds no more, if it can be helped
MOST_WINDOW_UNITS = 4608  # it solves a system this wide
MOST_WEIGHTS = 2**28  # channels squared times size squared, under the paper's rule
MOST_SIZE = 31
CHOICES: dict[str, Mapping[str, Sequence[float]]] = {
    "context": context.SETTINGS,
    "paper": {"strength": (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)},
}
SEARCH_NOISE = {
    "context": (("awgn", 0.05), ("awgn", 0.15), ("awgn", 0.4), ("impulse", 0.15), ("spn", 0.4)),
    "paper": (CLEAN, ("impulse", 0.3), CLEAN, ("impulse", 0.7)),
}


@torch.inference_mode(False)  # so that the model can later be tuned
@torch.no_grad()
def add_laterals(
    net: nn.Module,
    images: Images,
    layers: Sequence[str] | str | None = None,
    *,
    rule: Rule = "context",
    size: int | None = None,
    strength: float | None = None,
    validation: Images | None = None,
    wiring: Wiring = "learned",
    seed: int = 0,
) -> WithLaterals:
    """Return a copy of `net`, in evaluation mode, with laterals on the named layers' outputs.

    `images` are clean and unlabelled, prepared as the network expects, and are read once.
    `rule` is ours (`context`, by default on the first convolution) or the paper's (on the first
    ReLU). `size` is the side of the surround. Unless `strength` is given, each layer's settings
    are those that best keep the network's clean outputs when noise is added to a sample of
    `validation` (or of `images`). `wiring` gives the controls. A network is refused unless the
    copy, at a strength of 0, gives the network's own outputs.
    """
    _check(net, rule, size, strength, wiring)
    sample = search.Sample(seed)
    stream = sample.drawn_from(batches(images))
    first = next(stream, None)
    first = sample.images()[0] if first is None else first
    trials = [as_input(net, x) for x in (first[:2], corrupt_in_range(first[:2], [("spn", 0.3)], 0))]
    twin, wanted = copy_network(net), responses(net, trials)
    require_same(twin, trials, wanted)
    names = layer_names(twin, layers, nn.Conv2d if rule == "context" else nn.ReLU, trials[0])

    rules: dict[str, ContextRule | HebbianRule] = {}

    def learn(name: str, maps: Tensor) -> None:
        if name not in rules:
            rules[name] = _start(rule, size, name, twin.get_submodule(name), maps)
        rules[name].update(maps)

    observe(twin, names, chain([first], stream), learn)

    def build(name: str) -> Lateral:
        learned = rules[name]
        if isinstance(learned, HebbianRule):
            return _modulation(name, learned, wiring, seed).to(trials[0].device)
        drives: list[Tensor] = []
        observe(twin, [name], batches(sample.images()), lambda _, maps: drives.append(maps))
        with full_precision(drives[0]):
            return learned.build(drives, wiring, seed)

    laterals = {name: build(name) for name in names}
    for lateral in laterals.values():
        lateral.strength.zero_()
    model = WithLaterals(twin, laterals)
    require_same(model, trials, wanted)

    if strength is None:
        if validation is not None:
            sample = search.Sample(seed)
            for _ in sample.drawn_from(batches(validation)):
                pass
        scores = search.fidelity(model, sample.images(), SEARCH_NOISE[rule], seed)
    for name, lateral in laterals.items():
        if strength is None:
            model.chosen[name] = search.best_settings(lateral, CHOICES[rule], scores)
        else:
            defaults = {setting: values[0] for setting, values in CHOICES[rule].items()}
            model.chosen[name] = defaults | {"strength": strength}
        search.apply(lateral, model.chosen[name])
    return model


def _start(
    rule: Rule, size: int | None, name: str, layer: nn.Module, maps: Tensor
) -> ContextRule | HebbianRule:
    channels = maps.shape[1]
    if rule == "paper":
        size = size or 7
        if (channels * size) ** 2 > MOST_WEIGHTS:
            raise InputError(
                f"Layer {name!r} has {channels} channels, so a surround of size {size} has more "
                f"than {MOST_WEIGHTS:,} weights. Name an earlier layer, or give a smaller size."
            )
        return HebbianRule(size)
    # Units that share a window are joined, so a surround is nearly twice as wide as a window.
    usual = max(1, min(4, math.isqrt(USUAL_WINDOW_UNITS // channels)))
    window = min((size + 1) // 2 if size else usual, *maps.shape[2:])
    if channels * window**2 > MOST_WINDOW_UNITS:
        raise InputError(
            f"Layer {name!r} has {channels} channels, so at a size of {2 * window - 1} an "
            f"interneuron pools more than {MOST_WINDOW_UNITS:,} units. Name an earlier layer, or "
            "give a smaller size."
        )
    return ContextRule(window, layer, maps)


def _modulation(name: str, learned: HebbianRule, wiring: Wiring, seed: int) -> Modulation:
    if learned.lowest < 0:
        raise InputError(
            f"Layer {name!r} gives negative responses, and the paper's rule needs rates. "
            "Name a ReLU, or use the context rule."
        )
    return Modulation(rewired(learned.weights(), wiring, seed))


def _check(net: Any, rule: str, size: int | None, strength: float | None, wiring: str) -> None:
    if not isinstance(net, nn.Module):
        raise InputError(f"The network is a {type(net).__name__}. Give a torch.nn.Module.")
    if isinstance(net, torch.jit.ScriptModule):
        raise InputError("A TorchScript network takes no hooks. Give the module it was made from.")
    for setting, value, allowed in (("rule", rule, Rule), ("wiring", wiring, Wiring)):
        if value not in get_args(allowed):
            raise InputError(f"{setting} {value!r}: choose {' or '.join(get_args(allowed))}.")
    if size is not None and size not in range(3, MOST_SIZE + 1, 2):
        raise InputError(f"size {size}: give an odd number from 3 to {MOST_SIZE}.")
    if strength is not None and not (math.isfinite(strength) and 0 <= strength <= 1):
        raise InputError(f"strength {strength}: give a number from 0 to 1.")
