"""One network's training: oversampling, the focal loss, early stopping and checkpoints."""

import copy
import hashlib
import io
import logging
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from imblearn import over_sampling
from torch.nn.functional import logsigmoid

from ids_plugin.compiled import Array
from ids_plugin.learn.specialists.networks import ARCHITECTURES, Network
from ids_plugin.learn.specialists.recipe import METHODS, Architecture, Method, Schedule

_NEIGHBOURS = 5
_LARGEST_WEIGHT = 100
_WATCHED_ROWS = 1200  # of each class, after every epoch
_BATCH = 128
_CHECKPOINT = re.compile(r"network-[0-9a-f]{16}\.(pt|draft)")
_log = logging.getLogger(__name__)


class Lesson(NamedTuple):
    sequences: Array
    attack: Array


class Course(NamedTuple):
    title: str
    architecture: Architecture
    fit: Lesson
    validation: Lesson


def oversampled(lesson: Lesson, sampler: str, ratio: float, seed: int) -> Lesson:
    """The lesson itself if its attacks are enough already, or too few to have neighbours."""
    attacks, wanted = int(lesson.attack.sum()), int(ratio * np.sum(~lesson.attack))
    if not _NEIGHBOURS < attacks < wanted:
        return lesson
    method = getattr(over_sampling, sampler)(sampling_strategy={1: wanted}, random_state=seed)
    try:
        sequences, attack = method.fit_resample(lesson.sequences, lesson.attack.astype(int))
    except (RuntimeError, ValueError):  # ADASYN's answer when no attack row lies near normal ones
        return lesson
    return Lesson(sequences.astype(np.float32), attack > 0) if len(attack) > len(lesson.attack) else lesson


def focal_loss(
    logits: torch.Tensor, attack: torch.Tensor, weight: float, method: Method, schedule: Schedule
) -> torch.Tensor:
    """`weight` is the attack class's. Of two outputs, the first is taught to say "normal"."""
    if logits.shape[1] == 2:
        logits = logits * torch.tensor([-1, 1])
    attack = attack[:, None]
    surprise = -logsigmoid(torch.where(attack, logits, -logits))
    focal = (1 - torch.exp(-surprise)) ** schedule.gamma * surprise
    on_attacks = schedule.alpha * method.recall_boost * focal + method.miss_penalty * (logits < 0) * surprise
    return torch.where(attack, weight * on_attacks, (1 - schedule.alpha) * focal).mean()


@torch.no_grad()
def logits_of(network: Network, sequences: Array) -> torch.Tensor:
    network.eval()
    return torch.cat([network(batch) for batch in torch.split(torch.from_numpy(sequences), _BATCH)])


def teach(course: Course, schedule: Schedule, checkpoints: Path) -> Network:
    """The network at its best epoch. A run that is resumed gives the same one as a run that is not."""
    torch.manual_seed(schedule.seed)
    network, method = ARCHITECTURES[course.architecture](), METHODS[course.architecture]
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    path = checkpoints / f"network-{_fingerprint(course, schedule)}.pt"
    state = _read(path) or {
        "epoch": 0,
        "stale": 0,
        "loss": np.inf,
        "best": copy.deepcopy(network.state_dict()),
    }
    if state["epoch"]:
        _log.info("%s: resuming after epoch %d", course.title, state["epoch"])
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    sequences, attack = map(torch.from_numpy, course.fit)
    weight = min(int((~attack).sum()) / max(int(attack.sum()), 1), _LARGEST_WEIGHT)
    watched = _watched(course.validation, schedule.seed)
    while state["epoch"] < schedule.epochs and state["stale"] < schedule.patience:
        torch.manual_seed(schedule.seed + 1 + state["epoch"])
        rate = schedule.learning_rate * schedule.decay ** state["epoch"] / 2 ** state["stale"]
        optimiser.param_groups[0]["lr"] = rate
        network.train()
        for batch in torch.split(torch.randperm(len(attack))[: schedule.rows_per_epoch], schedule.batch_size):
            optimiser.zero_grad()
            loss = focal_loss(network(sequences[batch]), attack[batch], weight, method, schedule)
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        logits, truth = logits_of(network, watched.sequences), torch.from_numpy(watched.attack)
        seen = float(focal_loss(logits, truth, weight, method, schedule))
        state |= {"epoch": state["epoch"] + 1, "stale": state["stale"] + 1}
        if seen < state["loss"]:
            state |= {"stale": 0, "loss": seen, "best": copy.deepcopy(network.state_dict())}
        _write(path, state | {"network": network.state_dict(), "optimiser": optimiser.state_dict()})
        _log.info(
            "%s: epoch %d of %d, validation loss %.4f", course.title, state["epoch"], schedule.epochs, seen
        )
    network.load_state_dict(state["best"])
    return network.eval()


def forget(checkpoints: Path) -> None:
    """Remove the checkpoints, and their folder unless it holds anything else."""
    for path in checkpoints.iterdir():
        if _CHECKPOINT.fullmatch(path.name):
            path.unlink()
    if not any(checkpoints.iterdir()):
        checkpoints.rmdir()


def _write(path: Path, state: dict[str, Any]) -> None:
    torch.save(state, content := io.BytesIO())  # on a file, it would report a full disk as a RuntimeError
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_suffix(".draft")).write_bytes(content.getbuffer())
    draft.replace(path)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, weights_only=True)) if path.exists() else {}
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        _log.warning("%s is damaged, so its network starts again", path)
        return {}


def _watched(lesson: Lesson, seed: int) -> Lesson:
    shuffled = np.random.RandomState(seed).permutation(len(lesson.attack))
    kept = np.concatenate(
        [shuffled[lesson.attack[shuffled] == side][:_WATCHED_ROWS] for side in (False, True)]
    )
    return Lesson(lesson.sequences[kept], lesson.attack[kept])


def _fingerprint(course: Course, schedule: Schedule) -> str:
    """Other rows or settings never resume from this checkpoint. More epochs do."""
    settings = schedule.model_dump(include=set(Schedule.model_fields) - {"epochs", "patience"})
    digest = hashlib.sha256(repr((course.architecture, METHODS[course.architecture], settings)).encode())
    for array in (*course.fit, *course.validation):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
