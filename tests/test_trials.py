import pytest
import trials


@pytest.mark.parametrize(
    ("trial", "seeds"),
    [
        (trials.steady, [*range(30, 70), 951]),
        (trials.barycenter, range(20)),
        (trials.flow, range(3)),
        (trials.propagate, range(6)),
        (trials.bridge, range(24)),
        (trials.steer, range(3)),
        (trials.steer_anything, range(2)),
    ],
)
def test_default_settings_are_right(trial, seeds):
    assert [seed for seed in seeds if not trial(seed) < 1] == []
