import itertools

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from flowsteer.metrics.conditional import area_under_curve, classifier_verdicts, conditional_mmd, conditional_w2
from flowsteer.metrics.neighbours import copied_share, nearest
from flowsteer.randomness import generator


def normal(key, *shape):
    return torch.randn(shape, generator=generator(key))


def test_w2_is_an_assignment_that_never_leaves_a_group():
    a, b, numbers, groups = normal("a", 60, 3), normal("b", 60, 3), normal("n", 60, 2), torch.arange(60) % 3
    costs = torch.cdist(a, b) ** 2 + b.var(0).sum() * torch.cdist(numbers, numbers) ** 2
    costs += 1e6 * (groups[:, None] != groups)
    expected = costs[linear_sum_assignment(costs)].mean().sqrt()
    assert conditional_w2(a, b, groups, numbers) == pytest.approx(float(expected), rel=1e-4)


def test_mmd_is_the_weighted_u_statistic(monkeypatch):
    monkeypatch.setattr("flowsteer.metrics.conditional.ROWS_AT_ONCE", 4)
    a, b, numbers, groups = normal("a", 20, 3) + 1, normal("b", 20, 3), normal("n", 20, 1), torch.arange(20) % 2
    radius = b.var(0).sum().sqrt()

    def kernel(x, y):
        return np.mean([np.exp(float(-(x - y).square().sum() / 2 / (radius * part) ** 2)) for part in (1, 0.5, 0.25)])

    pairs = [(i, j) for i, j in itertools.permutations(range(20), 2) if groups[i] == groups[j]]
    terms = [kernel(a[i], a[j]) + kernel(b[i], b[j]) - kernel(a[i], b[j]) - kernel(a[j], b[i]) for i, j in pairs]
    weights = [stats.norm.pdf(float(numbers[i] - numbers[j]), scale=0.5) for i, j in pairs]
    assert conditional_mmd(a, b, groups, numbers) == pytest.approx(np.average(terms, weights=weights), rel=1e-4)


def test_mmd_is_unbiased_and_sees_a_sample_that_ignores_its_condition():
    def value(draw, sign):
        numbers = normal(("n", draw), 40, 1)
        a, b = sign * numbers + normal(("a", draw), 40, 2), numbers + normal(("b", draw), 40, 2)
        return conditional_mmd(a, b, torch.zeros(40), numbers)

    right, mirrored = ([value(draw, sign) for draw in range(200)] for sign in (1, -1))
    assert abs(np.mean(right)) < 3 * stats.sem(right) < 0.05 * np.mean(mirrored)


def classifier_auc(*sides):
    return area_under_curve(classifier_verdicts(*sides))


def test_the_area_is_scikit_learn_s_even_with_ties():
    verdicts = (normal("a", 50, 2) + torch.tensor([0, 1])).round()
    assert area_under_curve(verdicts) == pytest.approx(roc_auc_score([0, 1] * 50, verdicts.flatten()))


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_the_classifier_nears_the_best_possible_area(shift):
    area = classifier_auc(normal("a", 3000, 1) + shift, normal("b", 3000, 1), torch.empty(3000, 0))
    assert area == pytest.approx(stats.norm.cdf(shift / 2**0.5), abs=0.03)


def test_the_classifier_can_tell_few_points_apart():
    assert classifier_auc(normal("a", 10, 1) + 50, normal("b", 10, 1), torch.empty(10, 0)) > 0.9


def test_the_classifier_sees_the_condition():
    condition = normal("c", 1000, 1)
    assert (
        classifier_auc(0.1 * normal("a", 1000, 1) - condition, 0.1 * normal("b", 1000, 1) + condition, condition) > 0.9
    )


def test_neighbours_across_blocks_and_copies():
    train, points = normal("a", 700, 12), normal("b", 600, 12)
    points[:150] = train[-150:] + 0.01
    distances, rows = nearest(points, train.split([3, 400, 297]), 5)
    expected = KDTree(train).query(points, 5)
    np.testing.assert_allclose(distances, expected[0], atol=1e-3)
    np.testing.assert_array_equal(rows, expected[1])
    assert copied_share(distances) == 0.25
