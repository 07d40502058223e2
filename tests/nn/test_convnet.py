import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.fft import dctn

from wcp.modalities.defaults import convnet_width
from wcp.nn.convnet import whitened_convnet


def network(channels=3, side=8, mirrors=False):
    return whitened_convnet(channels=channels, side=side, classes=5, width=4, mirrors=mirrors)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_first_layer_is_the_cosine_transform_of_each_patch(channels):
    images = torch.rand(1, channels, 8, 8)
    frequencies = network(channels)[0][0](images)[0, :, 1, 2]
    patch = images[0, :, 1:5, 3:7].numpy()
    np.testing.assert_allclose(frequencies, dctn(patch, norm="ortho").ravel(), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 9), (3, 7, 5), (1, 28, 28), (3, 64, 50)])
def test_it_takes_images_of_any_size(shape):
    model = network(shape[0], max(shape[1:]))
    F.cross_entropy(model(torch.rand(4, *shape)), torch.arange(4)).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_mirrors_gives_the_mean_over_both_images():
    plain = network().eval()
    mirroring = network(mirrors=True).eval()
    images = torch.rand(4, 3, 8, 8)
    mirroring.load_state_dict(plain.state_dict())
    assert not torch.allclose(plain(images), plain(images.flip(-1)))
    torch.testing.assert_close(mirroring(images), (plain(images) + plain(images.flip(-1))) / 2)


def test_a_longer_budget_gets_a_wider_network():
    budgets = None, 1, 60, 600, 9000, 1e9
    widths = [convnet_width(grey=False, on_gpu=False, seconds=seconds) for seconds in budgets]
    assert widths == [32, 32, 32, 48, 96, 128]
