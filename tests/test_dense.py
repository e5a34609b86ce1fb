"""The fast layers against torch's own, in values and in both modes of differentiation."""

import pytest
import torch
from torch.nn import functional

from flowsteer.networks import dense
from flowsteer.randomness import generator


def derivatives(function, inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    first = torch.autograd.grad(function(*inputs).sin().mean(), inputs, create_graph=True)
    second = torch.autograd.grad(first[0].square().sum(), inputs)
    return *first, *second, *torch.func.jvp(function, tuple(inputs), tuple(each.detach().cos() for each in inputs))


@pytest.mark.parametrize("shape", [(3, 40), (601, 40), (30, 20, 40)])
def test_the_convolution_is_the_linear_map(shape):
    inputs = [torch.randn(each, generator=generator(each)) / 4 for each in (shape, (24, 40), (24,))]
    torch.testing.assert_close(derivatives(dense.as_convolution, inputs), derivatives(functional.linear, inputs))


def test_a_large_batch_gives_what_its_rows_give_alone(monkeypatch):
    monkeypatch.setattr(dense, "CONVOLVES", True)
    layer, x = dense.Linear(128, 128), torch.randn(128, 700, generator=generator()).T
    torch.testing.assert_close(layer(x), torch.cat([layer(part) for part in x.split(50)]))


def test_selu_is_torch_s():
    x = torch.cat([torch.linspace(-30, 30, 999), torch.tensor([-1e30, -1e-9, 0])])
    torch.testing.assert_close(dense.selu(x), functional.selu(x), atol=3e-7, rtol=3e-7)
    torch.testing.assert_close(derivatives(dense.selu, [x]), derivatives(functional.selu, [x]))
