"""The four networks of the paper's table II. Convolutions keep the length, and end in a ReLU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Convolution(nn.Conv1d):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__(inputs, filters, 3, padding=1)
        nn.init.kaiming_uniform_(self.weight, nonlinearity="relu")

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).relu()


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = input + super().forward(input)  # type: ignore[no-untyped-call]
        return output


class Attention(nn.MultiheadAttention):
    """Self-attention, added to its input. Alone it would lose which column is which."""

    def forward(self, steps: Tensor) -> Tensor:  # type: ignore[override]
        return steps + super().forward(steps, steps, steps, need_weights=False)[0]


class Recurrent(nn.Module):
    """An LSTM with dropout as Keras has it: one mask for all the steps of a row."""

    def __init__(
        self,
        inputs: int,
        units: int,
        dropouts: tuple[float, float] = (0, 0),
        *,
        both_ways: bool = False,
        every_step: bool = False,
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, units, bidirectional=both_ways)
        self.every_step = every_step
        self.dropout, self.recurrent_dropout = map(nn.Dropout, dropouts)
        with torch.no_grad():
            for name, bias in self.lstm.named_parameters():
                if name.startswith("bias_ih"):
                    bias[units : 2 * units] = 1  # the forget gate starts open

    def forward(self, steps: Tensor) -> Tensor:
        if self.training:
            steps = steps * self.dropout(torch.ones_like(steps[0]))
            if self.recurrent_dropout.p:
                return self._step_by_step(steps)
        outputs, (last, _) = self.lstm(steps)
        return outputs if self.every_step else torch.cat(tuple(last), dim=1)

    def _step_by_step(self, steps: Tensor) -> Tensor:
        hidden = cell = steps.new_zeros(steps.shape[1], self.lstm.hidden_size)
        mask = self.recurrent_dropout(torch.ones_like(hidden))
        for step in steps:
            hidden, cell = torch.lstm_cell(step, (hidden * mask, cell), *self.lstm.parameters())
        return hidden


class Network(nn.Module):
    """Gives logits, the last of which is its family's.

    `local` sees only neighbouring positions. `overall` takes (step, row, channel).
    """

    def __init__(self, local: list[nn.Module], overall: list[nn.Module]) -> None:
        super().__init__()
        self.local, self.overall = nn.Sequential(*local), nn.Sequential(*overall)

    def forward(self, sequences: Tensor) -> Tensor:
        logits: Tensor = self.overall(self.local(sequences[:, None]).permute(2, 0, 1).contiguous())
        return logits


def _dos() -> Network:
    first = [Convolution(1, 64), Convolution(64, 64), nn.MaxPool1d(2)]
    second = [Convolution(64, 128), Convolution(128, 128), nn.MaxPool1d(2), nn.BatchNorm1d(128)]
    return Network([*first, *second], [Recurrent(128, 100, (0.1, 0)), nn.Dropout(0.5), nn.Linear(100, 1)])


def _probe() -> Network:
    block = Residual(Convolution(64, 64), nn.BatchNorm1d(64), Convolution(64, 64), nn.BatchNorm1d(64))
    first = [Convolution(1, 64), nn.BatchNorm1d(64), block, nn.MaxPool1d(2), nn.Dropout(0.2)]
    second = [Convolution(64, 128), Convolution(128, 128), nn.BatchNorm1d(128), nn.MaxPool1d(2)]
    return Network(
        [*first, *second, nn.Dropout(0.3)],
        [
            Attention(128, 4),  # 32 numbers a head
            Recurrent(128, 64, both_ways=True, every_step=True),
            Recurrent(128, 32, both_ways=True),
            *(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.3)),
            *(nn.Linear(128, 64), nn.ReLU(), nn.Dropout(0.3)),
            nn.Linear(64, 1),
        ],
    )


def _r2l() -> Network:
    local = [Convolution(1, 64), nn.MaxPool1d(2), Convolution(64, 128), nn.MaxPool1d(2)]
    return Network(local, [Recurrent(128, 100, (0.1, 0)), nn.Linear(100, 1)])


def _u2r() -> Network:
    first = [Convolution(1, 32), nn.MaxPool1d(2), nn.Dropout(0.2)]
    second = [Convolution(32, 64), nn.MaxPool1d(2), nn.Dropout(0.3)]
    dense = [nn.Linear(32, 16), nn.ReLU(), nn.Dropout(0.4), nn.Linear(16, 2)]
    return Network([*first, *second], [Recurrent(64, 32, (0.2, 0.2)), *dense])


ARCHITECTURES: dict[str, Callable[[], Network]] = {"dos": _dos, "probe": _probe, "r2l": _r2l, "u2r": _u2r}
