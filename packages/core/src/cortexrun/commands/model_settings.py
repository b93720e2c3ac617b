"""The settings that name a model, for the commands that put one under the electrode."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer

from cortexrun import hardware
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.files import file_corpus, user_path
from cortexrun.findings import Source
from cortexrun.interfaces.experiment import Device, Names
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import torch
from cortexrun.results import Result, load
from cortexrun.senses import sense as senses
from cortexrun.storage.format import MODEL
from cortexrun.subjects import network
from cortexrun.subjects.recording import OUTPUT
from cortexrun.support.user_code import file_of, load_from_file, names_code


def _label(model: Any) -> str:
    return model if isinstance(model, str) else f"<{type(model).__name__}>"


class ModelSettings(Component):
    """A sense and a model of it. A command adds the flags of the sense's `presenter()`."""

    sense: str = Field(description="The sense whose stimuli the model takes.")
    model: Annotated[
        Any,
        BeforeValidator(lambda x: str(x) if isinstance(x, Path) else x),
        PlainSerializer(_label),
    ] = Field(description="A run folder, or my_net.py:build, which gives a torch module.")
    layer: Names = Field(
        default=(),
        description="The layers to record: a network's submodules (by default its output), or a "
        "run's drive, rate (the default) or code.",
    )
    channel_axis: Literal["auto", "first", "last"] = Field(
        default="auto", description="Where a layer's units lie, if its shape leaves that open."
    )
    device: Device = "auto"

    def model_sources(self) -> list[Source]:
        """Return the checksummed file that holds the model, if one does."""
        if not isinstance(self.model, str):
            return []
        file = file_of(self.model) if names_code(self.model) else user_path(self.model) / MODEL
        return [file_corpus(self.model, [file]).source] if file and file.is_file() else []

    def subject(self) -> Subject:
        """Open the model. A user's module is copied, and so left as it is."""
        kind, label = senses.sense(self.sense), _label(self.model)
        layers, device = tuple(dict.fromkeys(self.layer)), hardware.device(self.device).type
        presentation = self.part(kind.presenter())
        if isinstance(self.model, Result | str) and not names_code(self.model):
            run = load(self.model) if isinstance(self.model, str) else self.model
            if (own := run.sense()).name != self.sense:
                raise InputError(f"{label} is a run of {own.name}, not of {self.sense}.")
            found = own.subject(run, layers or ("rate",))
            sources = [*self.model_sources(), *run.data]
            return replace(found, label=label, sources=sources, device=device)
        module, layers = network.prepared(self._module(), device), layers or (OUTPUT,)
        tried = label, layers, presentation, self.channel_axis, device
        channels, layouts = network.inspect(module, *tried)
        with suppress(InputError, RuntimeError):  # a network that uses `view` cannot take it
            faster = network.with_channels_last(module)
            if network.inspect(faster, *tried) == (channels, layouts):
                module = faster
        receptors = presentation.receptors(kind.default_dataset(), None)
        common = label, layers, receptors, self.model_sources(), device
        return network.NetworkSubject(*common, module, presentation, channels, layouts)

    def _module(self) -> torch.nn.Module:
        found = load_from_file(self.model, "MODEL") if isinstance(self.model, str) else self.model
        if callable(found) and not isinstance(found, torch.nn.Module):
            try:
                with torch.random.fork_rng(devices=[]):  # so that a random network is repeatable
                    torch.default_generator.manual_seed(0)
                    found = found()
            except Exception as error:
                raise InputError(f"MODEL {_label(self.model)} raised {error!r}.") from error
        if not isinstance(found, torch.nn.Module):
            raise InputError(
                f"MODEL {_label(self.model)} gives a {type(found).__name__}. Give a run folder, a "
                "torch module, or my_net.py:build where build() returns one."
            )
        return found
