"""Images are decoded alike in every mode, and augmented as their recipe says."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import png, stripes, write_shards
from PIL import ExifTags, Image

import wcp
from wcp.data.images import decoding
from wcp.modalities import defaults
from wcp.modalities.augment import ImageViews
from wcp.reproduce.data_sets import DATA_SETS, fit_zca

GREY = np.kron(np.array([[0, 90], [170, 255]], np.uint8), np.ones((8, 8), np.uint8))


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "CMYK", "I;16"])
def test_every_mode_gives_the_same_pixels(tmp_path, mode):
    image = (
        Image.fromarray(GREY.astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(GREY).convert(mode)
    )
    image.save(tmp_path / "image.tiff")
    pixels, unreadable = decoding.decode_all([tmp_path / "image.tiff"], (16, 16, 3))
    assert not unreadable
    np.testing.assert_array_equal(pixels[0], np.stack([GREY] * 3, -1))


def test_exif_rotation_and_transparency(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "turned.png", exif=exif)
    pixels, _ = decoding.decode_all(
        [tmp_path / "turned.png", Image.new("RGBA", (5, 9))], (16, 16, 1)
    )
    np.testing.assert_array_equal(pixels[0, ..., 0], GREY)
    assert (pixels[1] == 255).all()


def test_unreadable_and_oversized_images_are_listed(monkeypatch):
    monkeypatch.setattr("wcp.common.limits.IMAGE_PIXELS", 300)
    good = png(GREY[..., None])
    large = png(np.zeros((20, 20, 1), np.uint8))
    _, unreadable = decoding.decode_all(
        [good, b"rubbish", good[:50], None, "nowhere.png", large], (8, 8, 1)
    )
    assert list(unreadable) == [1, 2, 3, 4, 5]
    assert "limit" in unreadable[5]


def test_a_set_too_large_for_memory_trains_from_a_map(monkeypatch):
    monkeypatch.setattr(decoding, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("wcp.training.batches._RESIDENT_BYTES", 0)
    X, truth = stripes(40)
    assert isinstance(decoding.decode_all(X, (16, 16, 3)).pixels, np.memmap)
    assert wcp.WCPClassifier(steps=30, random_state=0).fit(X, truth).score(X, truth) > 0.9


def test_folders_skip_stray_files(photos):
    for stray in (".DS_Store", "down/._01.png", "down/notes.txt", "Thumbs.db"):
        (photos / stray).write_text("stray")
    (photos / "Unlabeled").mkdir()
    (photos / "10-across.PNG").rename(photos / "Unlabeled" / "10-across.PNG")
    X, y = wcp.read(photos)
    assert (len(X), y.value_counts().to_dict()) == (30, {"across": 3, "down": 3})


@pytest.mark.parametrize("flip", [False, True])
def test_weak_views_are_exactly_the_reflected_shifts(flip):
    image = torch.rand(1, 6, 7, 2)
    padded = F.pad(image.permute(0, 3, 1, 2), (2,) * 4, "reflect")[0]
    crops = [padded[:, r : r + 6, c : c + 7] for r in range(5) for c in range(5)]
    if flip:
        crops += [crop.flip(2) for crop in crops]
    views = ImageViews(2, flip)(image.expand(1000, -1, -1, -1), "weak")
    assert {tuple(v.flatten().tolist()) for v in views} == {
        tuple(c.flatten().tolist()) for c in crops
    }


def test_strong_views_differ_but_never_mirror_unasked():
    ramp = torch.linspace(0, 1, 16).expand(200, 16, 16)[..., None]
    views = ImageViews(2)(ramp, "strong")
    assert (views[..., -3:].mean((1, 2, 3)) > views[..., :3].mean((1, 2, 3))).all()
    assert views.std(0).min() > 0


@pytest.mark.parametrize("grey", [False, True])
def test_labeled_images_keep_the_brightness_that_may_be_their_class(grey):
    kind = defaults.pixels(grey=grey, on_gpu=False).labeled_view
    flat = torch.rand(50, 1, 1, 3).expand(-1, 16, 16, -1)
    torch.testing.assert_close(ImageViews(2, warps=grey)(flat, kind), flat.permute(0, 3, 1, 2))


def test_zca_whitens_with_a_symmetric_map():
    data = (torch.rand(3000, 2, 2, 1) * 100 + torch.rand(3000, 1, 1, 1) * 150).byte()
    whiten = fit_zca(data)
    torch.testing.assert_close(whiten(data).flatten(1).T.cov(), torch.eye(4), atol=0.01, rtol=0)
    matrix = (whiten(torch.eye(4).view(4, 2, 2, 1)) - whiten(torch.zeros(1, 2, 2, 1))).flatten(1)
    torch.testing.assert_close(matrix, matrix.T)


@pytest.mark.parametrize(
    ("name", "repository", "subset", "column"),
    [
        ("cifar10", "uoft-cs/cifar10", "plain_text", "img"),
        ("svhn", "ufldl-stanford/svhn", "cropped_digits", "image"),
        ("mnist", "ylecun/mnist", "mnist", "image"),
    ],
)
def test_hub_layouts(tmp_path, monkeypatch, name, repository, subset, column):
    write_shards(tmp_path / repository / subset, column)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda repo, **_: tmp_path / repo)
    data = DATA_SETS[name](None)
    np.testing.assert_array_equal(data.test_images, stripes(60, seed=1)[0])
    assert data.train_labels.tolist() == [0, 1] * 30
