import numpy as np
import pytest
import torch
from torch import nn

from ids_plugin.detect.specialists.members import Network
from ids_plugin.detect.specialists.scaling import Scaling
from ids_plugin.learn.specialists.networks import ARCHITECTURES, Attention, Convolution, Recurrent
from ids_plugin.learn.specialists.recipe import METHODS, Schedule
from ids_plugin.learn.specialists.specialist import best_f1_threshold
from ids_plugin.learn.specialists.teach import Course, Lesson, focal_loss, logits_of, oversampled, teach
from ids_plugin.learn.specialists.to_onnx import to_onnx


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def layers(name):
    words = {
        Convolution: lambda layer: f"conv{layer.out_channels}",
        nn.MaxPool1d: lambda _: "pool",
        nn.BatchNorm1d: lambda _: "norm",
        Attention: lambda layer: f"attention{layer.num_heads}x{layer.head_dim}",
        nn.LSTM: lambda layer: f"{'bi' * layer.bidirectional}lstm{layer.hidden_size}",
        nn.Linear: lambda layer: f"dense{layer.out_features}",
        nn.Dropout: lambda layer: f"drop{layer.p}" * (layer.p > 0),
    }
    return " ".join(
        words.get(type(each), lambda _: "")(each) for each in ARCHITECTURES[name]().modules()
    ).split()


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("dos", "conv64 conv64 pool conv128 conv128 pool norm lstm100 drop0.1 drop0.5 dense1"),
        (
            "probe",
            "conv64 norm conv64 norm conv64 norm pool drop0.2 conv128 conv128 norm pool drop0.3 "
            "attention4x32 bilstm64 bilstm32 dense128 drop0.3 dense64 drop0.3 dense1",
        ),
        ("r2l", "conv64 pool conv128 pool lstm100 drop0.1 dense1"),
        ("u2r", "conv32 pool drop0.2 conv64 pool drop0.3 lstm32 drop0.2 drop0.2 dense16 drop0.4 dense2"),
    ],
)
def test_the_layers_are_the_papers(name, table):
    assert layers(name) == table.split()


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(("hot", "plain"), [(0, 1), (5, 6), (41, 9), (46, 1), (40, 0)])
def test_onnx_matches_pytorch_whether_or_not_rows_share_their_start(name, hot, plain):
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), ARCHITECTURES[name]()
    scaling = Scaling(np.arange(hot), hot + np.arange(plain), np.zeros(plain), np.ones(plain))
    starts = (random.random((6, hot)) < 0.3)[random.integers(6, size=30)]
    sequences = scaling(np.float32(np.c_[starts, random.normal(0, 9, (30, plain))]))
    with torch.no_grad():
        for weights in network.overall.parameters():
            weights *= 2  # a fresh network says much the same of every row
        network(torch.from_numpy(sequences))  # moves the running means
    expected = logits_of(network, sequences)[:, -1].sigmoid().numpy()
    exported = Network(to_onnx(network, scaling))
    assert np.ptp(expected) > 1e-3
    assert exported(sequences) == pytest.approx(expected, abs=1e-5)
    assert exported(sequences[:1]) == pytest.approx(expected[:1], abs=1e-5)


def test_the_loop_for_recurrent_dropout_is_an_lstm():
    layer, steps = Recurrent(3, 4, (0, 1e-12)), torch.randn(5, 2, 3)
    assert torch.allclose(layer.train()(steps), layer.eval()(steps), atol=1e-6)


def test_the_loss_is_focal_with_a_boost_and_a_penalty_on_attacks_alone():
    def loss(probability, attack, method, weight=1):
        logits = torch.tensor([[probability]]).logit()
        return float(focal_loss(logits, torch.tensor([attack]), weight, METHODS[method], Schedule()))

    focal = 0.5 * 0.8**2 * -np.log(0.2)
    assert loss(0.2, True, "dos") == pytest.approx(focal)
    assert loss(0.2, True, "dos", weight=3) == pytest.approx(3 * focal)
    assert loss(0.2, True, "probe") == pytest.approx(2 * focal)
    assert loss(0.2, True, "u2r") == pytest.approx(focal - 0.5 * np.log(0.2))
    assert loss(0.8, True, "u2r") == loss(0.8, True, "dos")
    assert [loss(0.8, False, method, weight=3) for method in METHODS] == pytest.approx([focal] * 4)


def lesson(attacks, apart=1.0, seed=0):
    attack = np.arange(100 + attacks) >= 100
    noise = np.random.default_rng(seed).normal(size=(len(attack), 4))
    return Lesson(np.float32(noise + apart * attack[:, None]), attack)


@pytest.mark.parametrize("sampler", METHODS["u2r"].oversamplers)
def test_oversampling_adds_attacks_unless_they_are_too_few(sampler):
    more = oversampled(lesson(15), sampler, 0.5, 0)
    assert np.sum(~more.attack) == 100
    assert 45 <= more.attack.sum() <= 55
    assert oversampled(few := lesson(5), sampler, 0.5, 0) is few


@pytest.mark.parametrize("sampler", ["ADASYN", "BorderlineSMOTE"])
def test_a_family_without_a_border_is_left_as_it_is(sampler):
    assert oversampled(far := lesson(15, apart=99), sampler, 0.5, 0) is far


def test_the_threshold_is_where_f1_is_best():
    attack = np.array([0, 1, 0, 0, 0, 1, 1], bool)
    assert best_f1_threshold(attack, np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])) == pytest.approx(0.6)


def test_training_resumes_to_the_same_network(tmp_path, caplog):
    caplog.set_level("INFO")
    course = Course("rare", "u2r", lesson(30), lesson(30, seed=1))

    def weights(epochs, folder, course=course):
        caplog.clear()
        return torch.cat(
            [each.ravel() for each in teach(course, Schedule(epochs=epochs), folder).parameters()]
        )

    straight = weights(4, tmp_path / "straight")
    assert not torch.equal(weights(2, tmp_path / "broken"), straight)
    assert torch.equal(weights(4, tmp_path / "broken"), straight)
    assert "resuming after epoch 2" in caplog.text
    assert "epoch 1 of" not in caplog.text

    next((tmp_path / "broken").iterdir()).write_bytes(b"cut off")
    assert torch.equal(weights(4, tmp_path / "broken"), straight)
    weights(1, tmp_path / "broken", course._replace(fit=lesson(30, seed=2)))
    assert "resuming" not in caplog.text


def test_training_stops_once_validation_gets_no_better(tmp_path, caplog):
    caplog.set_level("INFO")
    course = Course("misled", "r2l", lesson(100, apart=3), lesson(100, apart=-3))
    teach(course, Schedule(epochs=30, patience=2), tmp_path)
    assert len(caplog.records) == 3
