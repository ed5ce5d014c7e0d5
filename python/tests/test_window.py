from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch

from widerow import window

SQUARES = [f"embed.{n}.weight" for n in range(2)]
SQUARES += [f"attention.{n}.{m}" for n in range(2) for m in ("query_key", "value", "output")]
SQUARES += [f"mlp.{n}.{m}" for n in range(4) for m in ("up", "down")]
ROWS = [f"{part}.{m}" for part in ("attention", "mlp") for m in ("gain", "bias")]
ROWS += [f"embed.{n}.bias" for n in range(2)] + [f"mlp.{n}.up_bias" for n in range(4)]
SHAPES = {
    **dict.fromkeys(SQUARES, (32, 32)),
    **dict.fromkeys(ROWS, (32,)),
    **{f"attention.{n}.score_bias": (64, 96) for n in range(2)},
    **{"merge.weight": (128, 64), "merge.bias": (64,), "head.weight": (32, 16), "head.bias": (16,)},
}


def tensors():
    return {name: 0.2 * torch.randn(shape) for name, shape in SHAPES.items()}


def inputs(device="cpu"):
    arrays = window.pack_features(torch.randn(6, 10, 32)), torch.rand(6, 10, 4).half()
    return [array.to(device) for array in (*arrays, window.pack_weights(tensors()))]


def assert_close(actual, expected):
    """A card's approximate instructions can move a few values by a step."""
    for found, wanted in zip(actual, expected, strict=True):
        assert (torch.as_tensor(found).cpu() != wanted).float().mean() < 0.02


def test_features_round_as_pytorch_rounds_them(device):
    values = torch.arange(-32768, 32768, dtype=torch.int16).view(torch.float16).view(-1, 32)
    rounded = values.float().clamp(-448, 448).to(torch.float8_e4m3fn)
    packed = window.pack_features(values.to(device))
    unpacked = window.unpack_features(packed).cpu()
    torch.testing.assert_close(unpacked, rounded.half(), rtol=0, atol=0, equal_nan=True)
    assert (
        packed[1536 - 64, :4].tolist()
        == rounded.view(torch.uint8)[1536 - 64, [0, 1, 16, 17]].tolist()
    )


def test_a_block_that_passes_its_input_on(device):
    named = {name: torch.zeros(shape, device=device) for name, shape in SHAPES.items()}
    named["embed.0.weight"] = named["embed.1.weight"] = torch.eye(32, device=device)
    named["merge.weight"][96:, 32:] = torch.eye(32)
    # All weight on the tap right of the centre, and gates at one half.
    named["head.bias"][5] = 30
    features = window.pack_features(torch.rand(6, 10, 32, device=device))
    colour = (torch.randint(64, (6, 10, 4), device=device) / 64).half()
    outputs = window.encode(features, colour, window.pack_weights(named), shift=(2, 6))

    assert torch.equal(outputs.arena, features)
    assert torch.equal(outputs.merged[1], features[1::2, 1::2]) and not outputs.merged[0].any()
    half = colour[:, [*range(1, 10), 8]] / 2
    half[..., 3] = 0
    assert torch.equal(outputs.gated, half) and torch.equal(outputs.remainder, half)
    assert torch.equal(outputs.pooled, half.view(3, 2, 5, 2, 4).mean((1, 3)))


def test_numpy_and_strided_arrays_give_the_same():
    features, colour, weights = inputs()
    expected = window.encode(features, colour, weights)
    strided = np.asfortranarray(features.numpy()), colour.numpy(), weights.numpy()
    for found, wanted in zip(window.encode(*strided), expected):
        assert isinstance(found, np.ndarray) and np.array_equal(found, wanted.numpy())
    values = window.unpack_features(features.numpy())
    assert np.array_equal(window.pack_features(values.astype(np.float32)), features.numpy())
    named = tensors()
    packed = window.pack_weights({name: tensor.numpy() for name, tensor in named.items()})
    assert np.array_equal(packed, window.pack_weights(named).numpy())


@pytest.mark.gpu
def test_a_graph_replays_on_new_inputs():
    held, fresh = inputs("cuda"), inputs()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = window.encode(*held)
    for target, source in zip(held, fresh):
        target.copy_(source)
    graph.replay()
    assert_close(outputs, window.encode(*fresh))
    with pytest.raises(ValueError, match="on the features' device"):
        window.encode(*held[:2], fresh[2])


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    features, colour, weights = inputs()
    values = cupy.asarray(window.unpack_features(features).numpy())
    outputs = window.encode(
        window.pack_features(values), cupy.asarray(colour.numpy()), cupy.asarray(weights.numpy())
    )
    assert_close([output.get() for output in outputs], window.encode(features, colour, weights))


def test_bad_input_is_refused_with_its_cause():
    features, colour, weights = inputs()
    for arguments, error, cause in [
        ((features[:5], colour[:5], weights), ValueError, "height must be even"),
        ((features[0], colour, weights), ValueError, "height × width × 32"),
        ((features, colour[..., :3], weights), ValueError, r"colour must be \(6, 10, 4\)"),
        ((features, colour, weights[1:]), ValueError, "54560 bytes"),
        ((features, colour, weights, (1, 0)), ValueError, "0, 2, 4 and 6"),
        ((features.half(), colour, weights), TypeError, "pack_features"),
        ((features, colour.float(), weights), TypeError, "must be float16"),
        ((features, colour, tensors()), TypeError, "pack_weights"),
        (([1], colour, weights), TypeError, "PyTorch, CuPy or NumPy"),
    ]:
        with pytest.raises(error, match=cause):
            window.encode(*arguments)
    with pytest.raises(ValueError, match='the weights lack "embed.0.weight"'):
        window.pack_weights({})
    with pytest.raises(ValueError, match=r"head.weight must have shape \[32, 16\]"):
        window.pack_weights(tensors() | {"head.weight": torch.zeros(16, 32)})
    with pytest.raises(ValueError, match="32 channels"):
        window.pack_features(torch.zeros(4, 4, 16))


@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray])
def test_weights_must_have_the_blocks_names_and_shapes(convert: Callable[[Any], Any]) -> None:
    def refusal(named: dict[str, torch.Tensor]) -> str:
        with pytest.raises(ValueError) as raised:
            window.pack_weights({name: convert(tensor.numpy()) for name, tensor in named.items()})
        return str(raised.value)

    extra = tensors() | {"mlp.4.up": torch.zeros(32, 32)}
    assert refusal(extra) == 'the block has no use for "mlp.4.up"'

    misspelt = tensors()
    misspelt["head.biases"] = misspelt.pop("head.bias")
    assert refusal(misspelt) == (
        'the block has no use for "head.biases"; the weights lack "head.bias"'
    )

    transposed = refusal(tensors() | {"merge.weight": torch.zeros(64, 128)})
    assert "merge.weight must have shape [128, 64], not [64, 128]" in transposed
    assert "the transpose of a PyTorch Linear weight" in transposed

    short = tensors() | {"head.bias": torch.zeros(15)}
    assert refusal(short) == "head.bias must have shape [16], not [15]"
