"""Every value of the training that the paper leaves open."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ids_plugin.errors import UsageError
from ids_plugin.spelling import suggestion

Architecture = Literal["dos", "probe", "r2l", "u2r"]
Count = Annotated[int, Field(ge=1, le=10**9)]
Share = Annotated[float, Field(gt=0, le=0.4)]


class Method(NamedTuple):
    """How the networks of one architecture are taught."""

    least_share: float
    """Of all rows. By default a family gets the first architecture whose share it reaches."""
    oversamplers: tuple[str, ...]
    """One network is trained with each."""
    ratio: float
    """Of attack rows to normal ones, after oversampling."""
    recall_boost: float = 1
    """Multiplies the focal loss on attack rows."""
    miss_penalty: float = 0
    """Times the cross-entropy of each attack row that scores under 0.5, added to the loss."""


METHODS: dict[Architecture, Method] = {
    "dos": Method(0.15, ("SMOTE",), 1.0),
    "probe": Method(0.02, ("SMOTE",), 1.0, recall_boost=2),
    "r2l": Method(0.002, ("SMOTE",), 0.5),
    "u2r": Method(0, ("SMOTE", "ADASYN", "BorderlineSMOTE"), 0.25, miss_penalty=0.5),
}


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epochs: Count = 12
    rows_per_epoch: Count = 10_240
    """Drawn afresh from the oversampled rows."""
    batch_size: Annotated[int, Field(ge=2, le=4096)] = 64
    learning_rate: Annotated[float, Field(gt=0, le=0.1)] = 0.002
    decay: Annotated[float, Field(gt=0, le=1)] = 0.85
    """Of the learning rate, each epoch. It is also halved for each epoch since the best one."""
    patience: Count = 3
    gamma: Annotated[float, Field(ge=1, le=10)] = 2.0
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.5
    seed: Annotated[int, Field(ge=0, lt=1 << 31)] = 42


class EnsembleRecipe(Schedule):
    networks: dict[str, Architecture] = {}
    """By family."""
    meta_share: Share = 0.15
    validation_share: Share = 0.15
    rows_per_type: Count = 4000
    """The most rows of one attack name in each part, so that one flood is not the whole of its family."""
    normal_rows: Count = 60_000
    components: Annotated[int, Field(ge=1, le=256)] = 32
    """Of the novelty specialist's finest mixture."""
    gate_rows: Count = 30_000
    false_alarms: Share | None = None
    """The share of normal validation rows that `balanced` may flag. By default, less with captures."""
    meta_part: Annotated[float, Field(gt=0, le=1)] | None = None
    """Of those false alarms. Novelty has the rest."""


def recipe_from(changes: Iterable[str]) -> EnsembleRecipe:
    """From settings like epochs=20 and networks.DoS=probe."""
    values: dict[str, Any] = {"networks": {}}
    for change in changes:
        name, _, text = map(str.strip, change.partition("="))
        head, _, family = name.partition(".")
        if head.lower() not in EnsembleRecipe.model_fields:
            remedy = suggestion(name, EnsembleRecipe.model_fields)
            raise UsageError(f"the specialists have no setting {name!r}; {remedy}")
        if bool(family) != (head.lower() == "networks"):
            raise UsageError(f"{change!r} is not a setting; write it like epochs=20 or networks.DoS=probe")
        (values["networks"] if family else values)[family or head.lower()] = text.lower()
    try:
        return EnsembleRecipe(**values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        raise UsageError(f"{name} cannot be {first['input']!r}; {first['msg'].lower()}") from None
