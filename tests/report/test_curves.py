import pytest

from feast.report.curves import epoch_ticks, training_curves


@pytest.mark.parametrize(
    ("scores", "ticks"),
    [
        ([0.31, 0.78], [30, 40, 50, 60, 70, 80]),
        ([0.962, 1], [96, 97, 98, 99, 100]),
        ([1], [99, 99.2, 99.4, 99.6, 99.8, 100]),
        ([0], [0, 0.2]),
    ],
)
def test_a_scores_axis_has_round_ticks_around_its_values(scores, ticks):
    (curve,) = training_curves([{"epoch": n, "oa": oa} for n, oa in enumerate(scores, 1)], "scenes", {})
    assert curve.unit == "%" and curve.ticks == pytest.approx(ticks)


def test_a_loss_starts_at_zero_and_epochs_are_whole():
    (curve,) = training_curves([{"epoch": 1, "loss": 2.3}, {"epoch": 2, "loss": 1.9}], "scenes", {})
    assert (curve.unit, curve.ticks) == ("", [0, 0.5, 1, 1.5, 2, 2.5])
    assert [list(epoch_ticks(count)) for count in (1, 12)] == [[0, 1], [0, 5, 10]]
