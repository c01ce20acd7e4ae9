import pytest

from feast.evaluation.spread import difference, spread


def test_statistics_worked_on_paper():
    # Deviations -3, 0, 3 and -4, 0, 4: variances 9 and 16, a standard error of sqrt(25 / 3) = 2.887.
    assert spread([47, 50, 53]) == {"mean": 50, "std": 3, "values": [47, 50, 53]}
    assert difference([38, 42, 46], [47, 50, 53]) == {
        "difference": -8,
        "noise": pytest.approx(8.660, abs=1e-3),
        "within_noise": True,
    }
    assert difference([37, 41, 45], [47, 50, 53])["within_noise"] is False
    assert difference([5, 5], [5, 5])["within_noise"] is True


def test_one_seed_has_no_spread():
    assert spread([4])["std"] is None
    assert difference([4], [3]) == {"difference": 1, "noise": None, "within_noise": None}


def test_two_scores_of_the_same_models_are_compared_seed_by_seed():
    # The gains 2, 3, 4 have a standard error of sqrt(1 / 3) = 0.577, however far apart the seeds lie.
    on, off = [42, 53, 64], [40, 50, 60]
    assert difference(on, off)["within_noise"] is True
    assert difference(on, off, paired=True) == {
        "difference": 3,
        "noise": pytest.approx(2.887, abs=1e-3),
        "within_noise": False,
    }
