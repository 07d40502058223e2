"""However a model takes its inputs and returns its logits, the loss is that of the bare one."""

import copy
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pytest
import torch
from helpers import small_mlp
from torch import nn

from wcp import AdversarialLoss, VATLoss, WCPLoss

every_loss = pytest.mark.parametrize(
    "make", [WCPLoss, lambda **settings: WCPLoss(0.5, **settings), AdversarialLoss]
)
EDGES = torch.zeros(2, 4, dtype=torch.long)


class Wrapped(nn.Module):
    def __init__(self, body, unpack=lambda x: x, pack=lambda z: z):
        super().__init__()
        self.body = body
        self.unpack = unpack
        self.pack = pack

    def forward(self, batch):
        return self.pack(self.body(self.unpack(batch)))


@dataclass(frozen=True, slots=True)
class Record:
    hidden: torch.Tensor
    value: torch.Tensor


class Graph:
    """A batch that keeps its tensors as PyTorch Geometric does."""

    def __init__(self, **store):
        self._store = store

    def keys(self):
        return list(self._store)

    def __getitem__(self, key):
        return self._store[key]

    def __setitem__(self, key, value):
        self._store[key] = value

    def __copy__(self):
        return Graph(**self._store)


def assert_same_loss(model, actual, expected):
    torch.testing.assert_close(actual, expected)
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(actual, weights), torch.autograd.grad(expected, weights)
    )


@every_loss
@pytest.mark.parametrize(
    ("pack", "output"),
    [
        (lambda z: {"aux": -z, "out": z}, None),
        (lambda z: {"embedding": -z, "loss": z.sum(), "class_scores": z}, None),
        (lambda z: {"pred_boxes": -z, "pred_logits": z}, None),
        (lambda z: Record(hidden=-z, value=z), None),
        (lambda z: ({"logits": z}, "extra"), None),
        (lambda z: {"colour": -z, "shape": z}, "shape"),
        (lambda z: (-z, z), 1),
        (lambda z: [[z]], lambda result: result[0][0]),
    ],
)
def test_outputs(make, pack, output):
    model = small_mlp()
    x = torch.randn(9, 5)
    assert_same_loss(model, make(output=output)(Wrapped(model, pack=pack), x), make()(model, x))


@pytest.mark.parametrize("names", [("colour", "shape"), ("last_hidden_state",), ("probs",)])
def test_an_unclear_output_is_asked_for(names):
    model = Wrapped(small_mlp(), pack=lambda z: dict.fromkeys(names, z))
    with pytest.raises(TypeError, match=rf"'{names[-1]}'.*output="):
        VATLoss()(model, torch.randn(9, 5))


@every_loss
@pytest.mark.parametrize(
    ("pack", "unpack", "name"),
    [
        (lambda x: {"edge_index": EDGES, "x": x}, lambda b: b["x"], None),
        (lambda x: MappingProxyType({"id": EDGES, "signal": x}), lambda b: b["signal"], None),
        (lambda x: SimpleNamespace(pos=-x, x=x, name="a"), lambda b: b.x, None),
        (lambda x: Graph(edge_index=EDGES, x=x), lambda b: b["x"], None),
        (lambda x: namedtuple("Pair", "y rows")(EDGES, x), lambda b: b.rows, None),
        (lambda x: [{"views": (x, -x)}], lambda b: b[0]["views"][0], None),
        (lambda x: Record(hidden=-x, value=x), lambda b: b.value, "value"),
    ],
)
def test_inputs(make, pack, unpack, name):
    model = small_mlp()
    x = torch.randn(9, 5)
    batch = pack(x)
    actual = make(input=name)(Wrapped(model, unpack), batch)
    assert unpack(batch) is x
    assert_same_loss(model, actual, make()(model, x))


def test_a_model_may_write_to_its_batch():
    def consume(batch):
        rows = batch.x.mul_(2)
        batch.x = None
        return rows

    batch = SimpleNamespace(x=torch.ones(9, 5))
    assert VATLoss()(Wrapped(small_mlp(), consume), batch) > 0
    assert torch.equal(batch.x, torch.ones(9, 5))


def test_targets_beside_or_inside_a_batch():
    model = small_mlp()
    x = torch.randn(9, 5)
    y = torch.randint(3, (9,))
    wrapped = Wrapped(model, lambda batch: batch["x"])
    loss = AdversarialLoss()
    expected = loss(model, x, y)
    assert loss(wrapped, {"x": x}, y) == expected
    assert loss(wrapped, {"x": x}, labels=y) == expected
    assert loss(wrapped, {"x": x, "labels": y}) == expected


def test_a_wrong_input_name_lists_the_right_ones():
    with pytest.raises(ValueError, match="'rows'"):
        VATLoss(input="row")(Wrapped(small_mlp()), {"rows": torch.randn(9, 5)})


@every_loss
def test_lazy_layers_get_their_size_and_nothing_else(make):
    model = nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.ReLU(), nn.LazyLinear(3))
    x = torch.randn(9, 5)
    first = make()(model, x)
    assert model[1].training
    assert model[1].num_batches_tracked == 0
    assert_same_loss(model, first, make()(model, x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_model():
    model = small_mlp(norm=True)
    x = torch.randn(9, 5)
    compiled = copy.deepcopy(model)
    compiled.compile(backend="eager", fullgraph=True)
    before = copy.deepcopy(compiled.state_dict())
    loss = WCPLoss(0.5)
    loss(model, x).backward()
    loss(compiled, x).backward()
    torch.testing.assert_close(
        [p.grad for p in compiled.parameters()], [p.grad for p in model.parameters()]
    )
    torch.testing.assert_close(compiled.state_dict(), before)


@every_loss
@pytest.mark.parametrize("tokens", [False, True])
def test_another_thread_sees_the_model_as_it_is_in_the_middle_of_a_call(make, tokens):
    words = [nn.Embedding(7, 5), nn.Flatten()] if tokens else []
    model = nn.Sequential(*words, small_mlp(norm=True))
    x = torch.randint(7, (9, 1)) if tokens else torch.randn(9, 5)
    model[-1][1].momentum = model[-1][4].momentum = 0.0
    caller = threading.get_ident()
    weights = [*model.parameters()]
    seen = []

    def work():
        values = model(x).square().sum(), make()(model, x)
        return [(value, torch.autograd.grad(value, weights)) for value in values]

    def interrupt(*_):
        if threading.get_ident() == caller:
            with ThreadPoolExecutor() as other:
                seen.append(other.submit(work).result(timeout=30))

    expected = work()
    model[-1][2].register_forward_hook(interrupt)
    expected_loss, _ = expected[1]
    torch.testing.assert_close(make()(model, x), expected_loss)
    # The other thread ran once in the clean pass, and once in the perturbed pass.
    torch.testing.assert_close(seen, [expected, expected])
    assert all(a is b for a, b in zip(weights, model.parameters(), strict=True))
    assert all(type(module._parameters) is dict for module in model.modules())


@pytest.mark.parametrize("training", [True, False])
def test_cudnn_is_off_only_where_it_has_no_backward_pass(training):
    model = Wrapped(nn.LSTM(4, 3, batch_first=True), pack=lambda result: result[1][0][0])
    seen = []
    model.train(training).register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.enabled)
    )
    VATLoss()(model, torch.randn(9, 6, 4))
    assert seen == [training, training]
    assert torch.backends.cudnn.enabled


def test_threads_that_share_a_recurrent_model_get_their_own_gradients():
    model = Wrapped(nn.GRU(4, 3, batch_first=True), pack=lambda result: result[1][0])
    x = torch.randn(9, 6, 4)
    weights = [*model.parameters()]

    def gradient(_):
        return torch.autograd.grad(WCPLoss(0.5)(model, x), weights)

    with ThreadPoolExecutor(3) as threads:
        gradients = list(threads.map(gradient, range(30)))
    torch.testing.assert_close(gradients, [gradient(0)] * 30)
