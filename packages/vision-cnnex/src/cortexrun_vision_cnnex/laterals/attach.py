"""`add_laterals`: lateral connections for any torch network, learned without labels."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun import InputError
from cortexrun_vision_cnnex import noise
from cortexrun_vision_cnnex.laterals import context
from cortexrun_vision_cnnex.laterals.batches import Images, as_input, batches, outputs
from cortexrun_vision_cnnex.laterals.context import ContextRule, ContextSettings
from cortexrun_vision_cnnex.laterals.hebbian import HebbianRule, Modulation, Wiring, rewired
from cortexrun_vision_cnnex.laterals.module import Lateral, WithLaterals

Rule = Literal["context", "paper"]

MOST_NEIGHBOURS = 10_000  # channels times size squared; the context rule solves a system this wide
MOST_WEIGHTS = 2**28  # channels squared times size squared, under the paper's rule
MOST_SIZE = 31
SAMPLE_VALUES = 2**22  # pixel values kept for the threshold and the search, within these counts:
SAMPLE_IMAGES = (32, 1024)
SEARCH_NOISE = (("impulse", 0.3), ("impulse", 0.7))
PAPER_CHOICES = {"strength": (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)}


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
    are those that best keep the network's clean outputs, on a sample of `validation` (or of
    `images`) both clean and under impulse noise. `wiring` gives the controls.
    """
    _check(net, rule, size, strength, wiring)
    net = copy.deepcopy(net).eval()
    names = _layer_names(net, layers, rule)
    rules: dict[str, ContextRule | HebbianRule] = {}

    def learn(name: str, responses: Tensor) -> None:
        if name not in rules:
            rules[name] = _start(rule, size, name, net.get_submodule(name), responses.shape[1])
        rules[name].update(responses)

    sample = _Sample(seed)
    observe(net, names, sample.drawn_from(batches(images)), learn)
    kept = sample.batches()
    names = list(rules)  # in the order in which they run
    drives: dict[str, list[Tensor]] = {name: [] for name in names}
    if rule == "context":
        observe(net, names, kept, lambda name, drive: drives[name].append(drive.clone()))

    def build(name: str, settings: Mapping[str, float]) -> Lateral:
        learned = rules[name]
        if isinstance(learned, ContextRule):
            return learned.build(ContextSettings(**settings), drives[name], wiring, seed)
        if learned.lowest < 0:
            raise InputError(
                f"Layer {name!r} gives negative responses, and the paper's rule needs rates. "
                "Name a ReLU, or use the context rule."
            )
        weight = rewired(learned.weights(), wiring, seed)
        return Modulation(weight, settings["strength"]).to(as_input(net, kept[0]))

    defaults = asdict(ContextSettings()) if rule == "context" else {"strength": 0.0}
    chosen = {name: defaults | {"strength": strength or 0.0} for name in names}
    model = WithLaterals(net, {name: build(name, chosen[name]) for name in names})
    if strength is None:
        if validation is not None:
            sample = _Sample(seed)
            for _ in sample.drawn_from(batches(validation)):
                pass
        score = _fidelity(model, sample.batches(), seed)  # every strength is still zero
        choices = context.CHOICES if rule == "context" else PAPER_CHOICES
        for index, name in enumerate(names):

            def attempt(settings: Mapping[str, float], index: int = index) -> float:
                model.laterals[index] = build(names[index], settings)
                return score()

            chosen[name] = _search(attempt, defaults, choices)
            model.laterals[index] = build(name, chosen[name])
    model.chosen = chosen
    return model.eval()


@torch.no_grad()
def observe(
    net: nn.Module,
    names: Sequence[str],
    images: Iterable[Tensor],
    take: Callable[[str, Tensor], None],
) -> None:
    """Run batches through the network, and hand `take` each named layer's output."""
    calls: Counter[str] = Counter()

    def hook(name: str, _layer: nn.Module, _inputs: Any, output: Any) -> None:
        calls[name] += 1
        if calls[name] > 1:
            raise InputError(
                f"Layer {name!r} runs more than once for each image, so its outputs are different "
                "features. Name the layer before it, or the block that holds it."
            )
        if not isinstance(output, Tensor) or output.ndim != 4:
            raise InputError(
                f"Layer {name!r} gives {getattr(output, 'shape', type(output).__name__)}, not maps "
                "of (images, channels, rows, columns). Name a convolutional layer."
            )
        if not output.sum(dtype=torch.float32).isfinite():
            raise InputError(f"Layer {name!r} gives NaN or infinity. Check the network's weights.")
        take(name, output)

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(net.get_submodule(name).register_forward_hook(partial(hook, name)))
        for batch in images:
            calls.clear()
            try:
                net(as_input(net, batch))
            except RuntimeError as error:
                raise InputError(
                    f"The network fails on images of shape {tuple(batch.shape)}: {error}\nGive "
                    "(images, channels, rows, columns), prepared as the network expects."
                ) from error
            if unused := [name for name in names if not calls[name]]:
                raise InputError(f"Layer {unused[0]!r} is never run. Name a layer that is.")


class _Sample:
    """A bounded sample of a stream of batches, each batch as likely as any other to be in it."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.kept: list[tuple[float, Tensor]] = []

    def drawn_from(self, stream: Iterable[Tensor]) -> Iterator[Tensor]:
        fewest, most = SAMPLE_IMAGES
        for batch in stream:
            self.kept.append((float(torch.rand((), generator=self.generator)), batch.clone()))
            self.kept.sort(key=lambda entry: entry[0])
            limit = min(most, max(fewest, SAMPLE_VALUES // batch[0].numel()))
            while sum(len(kept) for _, kept in self.kept[:-1]) >= limit:
                self.kept.pop()
            yield batch

    def batches(self) -> list[Tensor]:
        if not self.kept:
            raise InputError("There are no images. Give some clean ones; a few hundred will do.")
        return [batch for _, batch in self.kept]


def _fidelity(model: nn.Module, clean: list[Tensor], seed: int) -> Callable[[], float]:
    """Return a measure of how well the model, as it then is, keeps its present clean outputs.

    It is the mean correlation of the two, about the mean output, on clean and on noisy images.
    """
    noisy = [noise.corrupt_in_range(x, SEARCH_NOISE, seed + 2 * i) for i, x in enumerate(clean)]
    targets = outputs(model, clean).repeat(2, 1)
    centre = targets.mean(dim=0)

    def centred(found: Tensor) -> Tensor:
        return found - centre - (found - centre).mean(dim=1, keepdim=True)

    def score() -> float:
        cosines = functional.cosine_similarity(
            centred(outputs(model, clean + noisy)), centred(targets)
        )
        return float(cosines.nan_to_num(-1).mean())

    return score


def _search(
    attempt: Callable[[Mapping[str, float]], float],
    start: dict[str, float],
    choices: Mapping[str, Sequence[float]],
) -> dict[str, float]:
    """Improve one setting at a time."""
    best, best_score = start, attempt(start)
    for setting, values in choices.items():
        for candidate in [best | {setting: x} for x in values if x != best[setting]]:
            if (score := attempt(candidate)) > best_score:
                best, best_score = candidate, score
    return best


def _start(
    rule: Rule, size: int | None, name: str, layer: nn.Module, channels: int
) -> ContextRule | HebbianRule:
    if rule == "paper":
        size = size or 7
        if (channels * size) ** 2 > MOST_WEIGHTS:
            raise InputError(
                f"Layer {name!r} has {channels} channels, so a surround of size {size} has more "
                f"than {MOST_WEIGHTS:,} weights. Name an earlier layer, or give a smaller size."
            )
        return HebbianRule(size)
    size = size or (5 if channels <= 128 else 3)
    if channels * size**2 > MOST_NEIGHBOURS:
        raise InputError(
            f"Layer {name!r} has {channels} channels, so a surround of size {size} holds more than "
            f"{MOST_NEIGHBOURS:,} units. Name an earlier layer, or give a smaller size."
        )
    return ContextRule(size, layer)


def _layer_names(net: nn.Module, layers: Sequence[str] | str | None, rule: Rule) -> list[str]:
    modules = {name: module for name, module in net.named_modules() if name}
    if layers is None:
        kind = nn.Conv2d if rule == "context" else nn.ReLU
        layers = [name for name, module in modules.items() if isinstance(module, kind)][:1]
    names = [layers] if isinstance(layers, str) else list(dict.fromkeys(layers))
    unknown = [name for name in names if name not in modules]
    if unknown or not names:
        cause = f"The network has no layer {unknown[0]!r}" if unknown else "No layer was named"
        raise InputError(f"{cause}. Its first layers are: {', '.join(list(modules)[:20])}.")
    return names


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
