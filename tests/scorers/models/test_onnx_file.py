import pytest
import torch

from scene_search import InputError
from scorers import Network


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("shapes", "rule"),
    [
        ([(1, 3, 8, 8), (1, 3, 8, 8)], "one input, not 2"),
        ([(3, 8, 8)], r"four dimensions, .* not \(3, 8, 8\)"),
        ([(1, 8, 8, 3)], r"channels first, .* not \(1, 8, 8, 3\)"),
        ([(1, 1, 8, 8)], r"three channels, .* not \(1, 1, 8, 8\)"),
    ],
)
def test_a_file_is_refused_by_the_rule_that_it_breaks(tmp_path, shapes, rule):
    class Total(torch.nn.Module):
        def forward(self, *inputs):
            return sum(inputs)

    torch.onnx.export(Total(), tuple(map(torch.ones, shapes)), tmp_path / "a.onnx", dynamo=False)
    with pytest.raises(InputError, match=rule):
        Network(tmp_path / "a.onnx")
