import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy import linalg, ndimage

from flowsteer.domains.imaging.dataset import Images
from flowsteer.domains.imaging.features import Inception, load_extractor, read_reference, reference_features
from flowsteer.domains.imaging.prepare import prepare
from flowsteer.errors import InputError
from flowsteer.metrics.feature_sets import FeatureSet, compare, gather, kernel_distance, merge, precision_recall
from flowsteer.metrics.frechet import Gaussian, Moments, frechet_distance, read_adm_statistics
from flowsteer.metrics.pixels import Lpips, psnr, ssim

pytest.importorskip("torch_fidelity")


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def test_shards_merge_to_numpys_moments_even_far_from_the_origin(tmp_path):
    features = normal(101, 5) + 1e7
    for number, shard in enumerate(features.split([1, 30, 70])):
        gather(shard.split(8), keep=40).save(tmp_path / str(number))
    whole = merge((FeatureSet.load(tmp_path / str(number)) for number in range(3)), keep=40)
    assert np.allclose(whole.moments.gaussian().covariance, np.cov(features.numpy().T), atol=1e-7)
    assert torch.allclose(whole.moments.mean, features.mean(dim=0), rtol=1e-13)
    assert torch.equal(whole.kept, features[:40].float())
    with pytest.raises(ValueError, match="finite"):
        gather([features * torch.nan])


def test_frechet_distance_matches_closed_forms():
    rotation, shift = torch.linalg.qr(normal(3, 3)).Q, torch.tensor([1.0, 2, 2])
    a, b = (rotation @ torch.tensor(v).double().diag() @ rotation.T for v in ([1, 4, 9], [4, 4, 0]))
    assert frechet_distance(Gaussian(0 * shift, a), Gaussian(shift, b)) == pytest.approx(9 + 1 + 0 + 9)
    other = normal(3, 3, seed=1) @ normal(3, 3, seed=1).T
    expected = np.trace((a + other).numpy() - 2 * linalg.sqrtm((a @ other).numpy()))
    assert frechet_distance(Gaussian(shift, a), Gaussian(shift, other)) == pytest.approx(expected)
    few = Moments.of(normal(5, 30)).gaussian()
    assert 0 <= frechet_distance(few, few) < 1e-5


def test_kernel_distance_is_the_unbiased_cubic_mmd():
    x, y = normal(20, 4), normal(20, 4, seed=1) + 1
    xx, yy, xy = ((a @ b.T / 4 + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    apart = ~torch.eye(20, dtype=torch.bool)
    assert kernel_distance(x, y) == pytest.approx(float(xx[apart].mean() + yy[apart].mean() - 2 * xy.mean()))


def test_a_one_mode_generator_has_high_precision_and_low_recall():
    real = normal(400, 2) + 1e4 + 20 * (torch.arange(400) % 4)[:, None]
    generated = normal(300, 2, seed=1) + 1e4
    precision, recall = precision_recall(generated, real, block=64)
    assert precision > 0.9
    assert 0.2 < recall <= 0.25
    scores = compare(gather([generated]), gather([real]), "inception")
    assert (scores["precision"], scores["recall"]) == pytest.approx((precision, recall), abs=0.01)


def test_only_inception_gives_fid_and_adm_statistics_replace_the_real_moments(tmp_path):
    points = normal(50, 3)
    features = gather([points])
    assert set(compare(features, features, "dinov2")) == {"fd_dinov2", "kd_dinov2", "precision_dinov2", "recall_dinov2"}
    np.savez(tmp_path / "adm.npz", mu=points.mean(dim=0) + 2, sigma=points.T.cov(), arr_0=np.zeros((1, 4, 4, 3)))
    statistics = read_adm_statistics(tmp_path / "adm.npz")
    assert compare(features, features, "inception", statistics=statistics)["fid"] == pytest.approx(12)
    np.savez(tmp_path / "samples.npz", np.zeros((1, 4, 4, 3)))
    with pytest.raises(InputError, match="mu and sigma"):
        read_adm_statistics(tmp_path / "samples.npz")


def test_psnr_is_per_image_on_a_range_of_two():
    originals = torch.full((3, 1, 8, 8), 0.8)
    images = originals + torch.tensor([-0.02, -0.2, 5]).view(3, 1, 1, 1)
    assert psnr(images, originals).tolist() == pytest.approx([40, 20, 20], abs=1e-3)
    assert psnr(images[:1], originals[:1]).shape == (1,)


@pytest.mark.parametrize(("count", "side", "sigma"), [(33, 8, 1.5), (1, 28, 1.5), (2, 4, 3 / 3.5)])
def test_ssim_matches_its_definition(count, side, sigma):
    originals = normal(count, 3, side, side).tanh()
    images = (originals + 0.3 * normal(count, 3, side, side, seed=1)).tanh()
    x, y = (images.numpy() + 1) / 2, (originals.numpy() + 1) / 2
    mx, my, xx, yy, xy = (
        ndimage.gaussian_filter(v, sigma, mode="mirror", truncate=3.5, axes=(2, 3)) for v in (x, y, x * x, y * y, x * y)
    )
    luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
    structure = (2 * (xy - mx * my) + 9e-4) / (xx + yy - mx**2 - my**2 + 9e-4)
    assert np.allclose(ssim(images, originals), (luminance * structure).mean(axis=(1, 2, 3)), atol=1e-4)


def test_lpips_loads_a_local_backbone_and_takes_small_grey_images(tmp_path, monkeypatch):
    from torchvision.models import vgg

    # VGG's classifier is unused, and takes seconds to initialise.
    layers = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
    save_file({key: 2 * value for key, value in layers.state_dict().items()}, tmp_path / "vgg.safetensors")
    last = layers.features[28].weight.clone()
    monkeypatch.setattr("torchvision.models.vgg16", lambda pretrained: layers)
    metric, images = Lpips(str(tmp_path / "vgg.safetensors")), normal(2, 1, 8, 8).tanh()
    assert torch.equal(metric.model.net.slice5[-2].weight, 2 * last)
    same, different = metric(images, images[[0, 0]])
    assert same == 0 < different


def test_inception_takes_a_weights_file_and_sees_eight_bit_rgb(tmp_path, monkeypatch):
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    path = tmp_path / "random.pth"
    torch.save({}, path)
    with pytest.raises(InputError, match="set `weights`"):
        Inception(str(path))
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda self, weights: None)
        network = FeatureExtractorInceptionV3("random", ["2048"], feature_extractor_weights_path=path)
    for weight in network.parameters():
        if weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)  # With the default, the input fades away before the last layer.
    torch.save(network.state_dict(), path)
    levels = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    features = load_extractor("inception", str(path))(levels / 127.5 - 1)
    assert features.shape == (1, 2048)
    assert torch.equal(features, network(levels.repeat(1, 3, 1, 1))[0])


def test_reference_features_are_those_of_the_first_images(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=56)
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "model")
    prepare(tmp_path / "images", builtin="digits", size=8, channels=1)
    weights = str(tmp_path / "model")
    reference_features(tmp_path / "out", tmp_path / "images", extractor="dinov2", weights=weights, limit=9, keep=4)
    extractor, reference = load_extractor("dinov2", weights), read_reference(tmp_path / "out")
    features = extractor(Images(tmp_path / "images").pixels("train", slice(9)))
    assert reference.moments.count == 9
    assert torch.allclose(reference.moments.mean.float(), features.mean(dim=0), atol=1e-6)
    assert torch.equal(reference.kept, features[:4])
    with pytest.raises(ValueError, match="NaN"):
        extractor(torch.full((1, 1, 8, 8), torch.nan))
    with pytest.raises(InputError, match="Cannot load the model"):
        load_extractor("dinov2", str(tmp_path / "images"))


def test_reference_features_go_on_from_the_last_saved_stretch(tmp_path, monkeypatch):
    def extract(pixels):
        if sum(seen) == stop_at:
            raise KeyboardInterrupt
        seen.append(len(pixels))
        return pixels.flatten(1)

    monkeypatch.setenv("FLOWSTEER_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("flowsteer.domains.imaging.features.STRETCH", 10)
    monkeypatch.setattr("flowsteer.domains.imaging.features.load_extractor", lambda *_: extract)
    prepare(tmp_path / "images", builtin="digits", size=8, channels=1)
    seen, stop_at, settings = [], 20, {"extractor": "pixels", "limit": 45, "keep": 25}
    with pytest.raises(KeyboardInterrupt):
        reference_features(tmp_path / "out", tmp_path / "images", **settings)
    stop_at = None
    reference_features(tmp_path / "out", tmp_path / "images", **settings)
    found, pixels = read_reference(tmp_path / "out"), Images(tmp_path / "images").pixels("train", slice(45)).flatten(1)
    assert sum(seen) == found.moments.count == 45
    assert torch.equal(found.kept, pixels[:25])
    assert torch.allclose(found.moments.scatter / 44, pixels.double().T.cov())


@pytest.mark.download
def test_dinov2_features_agree_with_the_models_own_preprocessing():
    from transformers import AutoImageProcessor

    extractor = load_extractor("dinov2", "facebook/dinov2-small")
    levels = (127.5 + 127.5 * normal(1, 3, 224, 224).tanh()).to(torch.uint8)
    inputs = AutoImageProcessor.from_pretrained("facebook/dinov2-small")(levels, do_resize=False, return_tensors="pt")
    assert torch.allclose(extractor(levels / 127.5 - 1), extractor.model(**inputs).pooler_output, atol=1e-3)


@pytest.mark.download
def test_lpips_grows_with_noise():
    original = torch.linspace(-0.5, 0.5, 32).expand(3, 3, 32, 32)
    scores = Lpips()(original + torch.tensor([0, 0.03, 0.3]).view(3, 1, 1, 1) * normal(1, 3, 32, 32), original)
    assert 0 == scores[0] < scores[1] < scores[2]
