import pytest

from scene_search import InputError
from scorers.models import int8
from scorers.models.shared import Runtime


@pytest.mark.parametrize(
    ("device", "precision", "rule"),
    [
        ("cpu", "half", "must be one of auto, float32, bfloat16, int8, not 'half'"),
        ("meta", "int8", "only on the CPU, not on meta"),
        ("cpu", "int8", "needs AVX2"),
    ],
)
def test_a_precision_is_refused_by_the_rule_that_it_breaks(monkeypatch, device, precision, rule):
    monkeypatch.setattr(int8, "available", lambda: False)
    with pytest.raises(InputError, match=rule):
        Runtime.of(device, precision)
