"""All that a run needs to go on after it was stopped, and the safetensors file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch
import xxhash

from kraft.errors import TrainingError
from kraft.models.primed import file
from kraft.training.neural.design import Plan
from kraft.training.neural.optimiser import Rates
from kraft.training.neural.parameters import Parameters


@dataclass
class Stage:
    """The training of one network from scratch: a trial, the teacher or a student."""

    width: int
    rates: Rates
    steps: int = 0
    seconds: float = 0
    spent: float = 0
    """The share of its budget that is gone."""
    bits: float = 8
    """The fewest per held-back byte so far. An untrained network prefers no byte."""


@dataclass
class State:
    job: str
    """kraft's version, a hash of the samples, and the settings."""
    plan: Plan
    stages: list[Stage] = field(default_factory=list)
    tensors: dict[str, Parameters] = field(default_factory=dict)
    """The latest stage's "parameters" and "moments", and each stage's best by its number."""


def _check(summary: str, tensors: Parameters) -> str:
    digest = xxhash.xxh3_128(summary.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode() + tensor.numpy().tobytes())
    return digest.hexdigest()


def save(state: State, path: Path) -> None:
    """It reveals the samples as a model does, and so is written in the same way."""
    summary = json.dumps([state.job, asdict(state.plan), [*map(asdict, state.stages)]])
    tensors = {
        f"{group}/{name}": tensor.cpu()
        for group, parameters in state.tensors.items()
        for name, tensor in parameters.items()
    }
    metadata = {"kraft": summary, "check": _check(summary, tensors)}
    file.save(safetensors.torch.save(tensors, metadata), path, overwrite=True)


def load(path: Path, job: str, device: torch.device) -> State:
    remedy = "to start afresh, remove it or choose another name"
    unsound = TrainingError(f"{path} is damaged, or is no checkpoint of kraft's; {remedy}")
    if not path.is_file():
        raise unsound
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            names = stored.keys() if "kraft" in metadata else []
            tensors = {name: stored.get_tensor(name).float().clone() for name in names}
    except safetensors.SafetensorError:
        raise unsound from None
    if metadata.get("check") != _check(metadata.get("kraft", ""), tensors):
        raise unsound
    its_job, plan, stages = json.loads(metadata["kraft"])
    if its_job != job:
        raise TrainingError(
            f"{path} is from a run with other samples or settings, or another version of kraft; "
            f"repeat those, or {remedy}"
        )
    stages = [Stage(**each | {"rates": Rates(*each["rates"])}) for each in stages]
    state = State(job, Plan(**plan), stages)
    for path_in_file, tensor in tensors.items():
        group, name = path_in_file.split("/")
        state.tensors.setdefault(group, {})[name] = tensor.to(device)
    return state
