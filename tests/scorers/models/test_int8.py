import copy

import open_clip
import pytest
import torch
from torch import nn
from torch.nn import functional

from scorers.models import int8

pytestmark = pytest.mark.skipif(not int8.available(), reason="int8 needs AVX2")


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield


def quantised(network):
    network = copy.deepcopy(network)
    int8.quantise(network)
    return network


def relative_error(found, exact):
    return ((found - exact).norm() / exact.norm()).item()


def tokens_with_outliers():
    """Tokens of very different sizes, each with one large channel, as a transformer's have."""
    tokens = torch.randn(40, 384) * torch.logspace(-1, 1, 40)[:, None]
    tokens[:, 7] *= 40
    return tokens


def fake_quantised(rows, steps, most):
    zero_points = torch.zeros(len(rows), dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(rows, steps, zero_points, 0, -most, most)


@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_equals_torchs_simulated_quantisation(bias):
    layer = nn.Linear(384, 256, bias=bias)
    tokens = tokens_with_outliers()
    limits = 8 * tokens.square().mean(dim=1).sqrt()
    outliers = tokens * (tokens.abs() > limits[:, None])
    assert outliers.any()
    rounded_tokens = fake_quantised(tokens - outliers, limits / 127, 127)
    rounded_weight = fake_quantised(layer.weight, layer.weight.abs().amax(dim=1) / 63, 63)
    simulated = functional.linear(rounded_tokens, rounded_weight) + layer(outliers)
    assert relative_error(quantised(layer)(tokens), simulated) < 1e-4
    assert 1e-3 < relative_error(simulated, layer(tokens)) < 0.03


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_layer_is_closer_to_float32_than_onnx_runtimes(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from onnxruntime.quantization import quantize_dynamic

    layer = nn.Linear(384, 256)
    tokens = tokens_with_outliers()[None]
    torch.onnx.export(layer, tokens, tmp_path / "exact.onnx", input_names=["x"], dynamo=False)
    quantize_dynamic(tmp_path / "exact.onnx", tmp_path / "int8.onnx", per_channel=True)
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(
        None, {"x": tokens.numpy()}
    )
    exact = layer(tokens)
    ours = quantised(layer)(tokens)
    assert relative_error(ours, exact) < relative_error(torch.tensor(theirs), exact) / 2


def test_a_token_does_not_depend_on_its_batch():
    layer = quantised(nn.Linear(384, 256))
    tokens = tokens_with_outliers()
    assert torch.equal(layer(tokens[:3]), layer(tokens)[:3])


def test_a_narrow_layer_stays_exact():
    layer = nn.Linear(384, 64)
    tokens = tokens_with_outliers()
    assert torch.equal(quantised(layer)(tokens), layer(tokens))


def test_open_clips_attention_multiplies_in_integers_throughout(monkeypatch):
    block = open_clip.transformer.ResidualAttentionBlock(256, 4).eval()
    tokens = torch.randn(2, 10, 256)
    widths = []
    multiply = int8._Product._multiply

    def watched(product, codes):
        outputs = multiply(product, codes)
        widths.append(outputs.shape[1])
        return outputs

    monkeypatch.setattr(int8._Product, "_multiply", watched)
    found = quantised(block).attention(tokens)
    assert sum(widths) == 4 * 256  # queries, keys, values and the output
    assert relative_error(found, block.attention(tokens)) < 0.05
