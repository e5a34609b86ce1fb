import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from flowsteer import Energy, project, projected, sample
from flowsteer.accounting import Monitor
from flowsteer.projection import Constraint, Descent

VARIANTS = ["es", "as", "cs", "cs_strict"]
cases = st.tuples(
    st.integers(0, 10**6), st.sampled_from([(1,), (2,), (64,), (3, 4, 4)]), st.floats(0, 10), st.integers(-6, 6)
)


def draw(seed, shape=(2,), exponent=0, count=32):
    chance = torch.Generator().manual_seed(seed)
    f, g = torch.randn(2, count, *shape, generator=chance, dtype=torch.float64)
    return f, g * 10.0**exponent, torch.rand(count, generator=chance, dtype=torch.float64) * 10.0**exponent


def inner(a, b):
    return (a * b).flatten(1).sum(1)


@settings(max_examples=60)
@given(cases, st.sampled_from(["es", "as", "cs_strict"]))
def test_the_guarantee_holds_and_a_second_projection_changes_nothing(case, variant):
    seed, shape, delta, exponent = case
    f, g, value = draw(seed, shape, exponent)
    result = project(f, g, value, variant=variant, delta=delta)
    rounding = 1e-9 * 10.0**exponent
    assert (inner(g, result) <= -(variant != "as") * delta * value + rounding).all()
    assert variant != "cs_strict" or (g * result <= rounding).all()
    torch.testing.assert_close(project(result, g, value, variant=variant, delta=delta), result)


@settings(max_examples=30)
@given(cases)
def test_each_variant_is_the_formula_of_the_paper(case):
    seed, shape, delta, exponent = case
    f, g, value = (each.flatten(1) if each.ndim > 1 else each[:, None] for each in draw(seed, shape, exponent))
    squares, slope = g.square().sum(1, keepdim=True), (g * f).sum(1, keepdim=True)
    share = delta * value * g / squares
    formulas = {
        "es": f - g * (slope + delta * value).clamp_min(0) / squares,
        "as": f - g * slope.clamp_min(0) / squares,
        "cs": f - g * (g * f + delta * value).clamp_min(0) / squares,
        "cs_strict": torch.where(g * (f + share) > 0, -share, f),
        "none": f,
    }
    for variant, wanted in formulas.items():
        torch.testing.assert_close(project(f, g, value[:, 0], variant=variant, delta=delta), wanted)


def test_es_solves_the_quadratic_programme():
    f, g, value = draw(0, (3,), count=5)
    for row, ours in enumerate(project(f, g, value, variant="es", delta=2)):
        velocity, gradient, level = f[row].numpy(), g[row].numpy(), float(value[row])
        allowed = {"type": "ineq", "fun": lambda v, gradient=gradient, level=level: -gradient @ v - 2 * level}
        solved = minimize(lambda v, velocity=velocity: ((v - velocity) ** 2).sum(), velocity, constraints=allowed).x
        assert ours.numpy() == pytest.approx(solved, abs=1e-5)


@pytest.mark.parametrize("margin", [0.05, 3.0])
def test_as_with_a_margin_is_the_formula_of_the_authors_code(margin):
    f, g, value = draw(5, (3,))
    wanted = f - g * ((inner(g, f) + margin).clamp_min(0) / inner(g, g))[:, None]
    torch.testing.assert_close(project(f, g, value, variant="as", delta=7, margin=margin), wanted)


def test_cs_breaks_the_inequality():
    ones = torch.ones(1, 2)
    assert inner(ones, project(ones, ones, torch.zeros(1), variant="cs", delta=0)).item() == pytest.approx(1)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("margin", [0, 0.05])
def test_no_nan_at_the_extremes(variant, dtype, margin):
    limits = torch.finfo(dtype)
    sizes = torch.tensor([0, limits.tiny / 8, limits.tiny, 1, limits.max], dtype=dtype)
    slope, value = torch.cartesian_prod(sizes, sizes).T
    g = slope[:, None] * torch.tensor([1, -0.5, 0], dtype=dtype)
    f = torch.ones_like(g)
    result = project(f, g, value, variant=variant, delta=3, margin=margin)
    assert result.dtype == dtype
    assert result.isfinite().all()
    assert torch.equal(result[slope == 0], f[slope == 0])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("factor", "offset"), [(1e-25, 0.0), (1e25, 0.0), (1.0, 7.0)])
def test_scaling_or_shifting_the_energy_changes_nothing(variant, factor, offset):
    x, t = draw(1)[0].float(), torch.tensor(0.3)
    energies = Energy(lambda x: x.square().sum(1)), Energy(lambda x: factor * x.square().sum(1) + offset, offset)
    plain, changed = (projected(lambda x, t: x.flip(1), each, variant=variant)(x, t) for each in energies)
    torch.testing.assert_close(changed, plain, atol=1e-4, rtol=1e-4)


def still(x, t):
    return torch.zeros_like(x)


def test_v_decays_at_the_rate_and_the_prescribed_rate_reaches_the_floor():
    x, energy = draw(2)[0], Energy(lambda x: x.square().sum(1))
    decayed = sample(projected(still, energy, delta=1.5), x, steps=50, solver="midpoint")
    torch.testing.assert_close(energy(decayed), energy(x) * torch.e**-1.5, rtol=1e-3, atol=0)
    assert energy(sample(projected(still, energy, delta="prescribed"), x, steps=10)).max() < 1e-20


def test_under_a_margin_v_falls_by_it_in_unit_time_and_the_monitor_holds_as_to_it():
    x, energy = draw(2)[0] + 4, Energy(lambda x: x.norm(dim=1))
    for margin, violations in ((0.5, 0), (0.25, 160)):
        monitor = Monitor(Descent(energy, margin=0.5), Constraint("as", margin=0.5).variant)
        ended = sample(projected(still, energy, variant="as", margin=margin), x, steps=5, observe=monitor.observe)
        monitor.finish(ended)
        torch.testing.assert_close(energy(ended), energy(x) - margin)
        assert monitor.totals["violations"] == violations


def test_a_user_s_variant_keeps_its_own_margin():
    constraint = Constraint(lambda velocity, direction, speed, *, margin: margin, margin=2)
    assert (constraint.margin, constraint.variant(None, None, None)) == (0, 2)


def test_the_speed_limit_bounds_a_flat_energy():
    plateau = Energy(lambda x: x.norm(dim=1).tanh())
    velocity = projected(still, plateau, speed_limit=3)(torch.tensor([[6.0, 0.0], [0.1, 0.0]]), torch.tensor(0.0))
    assert velocity[:, 0].tolist() == pytest.approx([-3, -0.1007], abs=1e-3)


def test_pinned_coordinates_stay_and_the_others_keep_the_rate():
    x, energy, free = draw(3)[0], Energy(lambda x: x.square().sum(1)), torch.tensor([0.0, 1.0])
    velocity = projected(still, energy, free=free, speed_limit=1e9)(x, torch.tensor(0.0))
    assert (velocity[:, 0] == 0).all()
    torch.testing.assert_close(inner(2 * x, velocity), -energy(x))


def test_below_the_floor_nothing_is_corrected():
    energy, x = Energy(lambda x: x.square().sum(1), floor=torch.tensor([9.0, 0.0])), torch.ones(2, 2)
    assert projected(lambda x, t: x, energy, variant="as")(x, torch.tensor(0.0)).abs().sum(1).tolist() == pytest.approx(
        [2, 0], abs=1e-6
    )


@pytest.mark.parametrize(("variant", "violations", "ascents"), [("none", 1, 1), ("es", 0, 0), ("cs_strict", 0, 0)])
def test_the_monitor_counts_what_happens(variant, violations, ascents):
    energy = Energy(lambda x: x.square().sum(1))
    monitor = Monitor(Descent(energy), Constraint(variant).variant)
    monitor.finish(
        sample(projected(lambda x, t: x, energy, variant=variant), draw(4)[0], steps=5, observe=monitor.observe)
    )
    assert dict(monitor.totals) == {
        "steps": 160,
        "violations": 160 * violations,
        "ascents": 160 * ascents,
        "limited": 0,
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"variant": "ES "}, "Did you mean 'es'"),
        ({"delta": -1}, "delta"),
        ({"margin": -1}, "margin"),
        ({"delta": float("nan")}, "delta"),
        ({"value": torch.ones(3, 1)}, r"shape \(B,\)"),
        ({"value": -torch.ones(3)}, "negative"),
        ({"gradient": torch.ones(3, 4)}, "one shape"),
    ],
)
def test_bad_arguments_name_their_cause(change, cause):
    good = {
        "velocity": torch.ones(3, 2),
        "gradient": torch.ones(3, 2),
        "value": torch.ones(3),
        "variant": "es",
        "delta": 1,
    }
    with pytest.raises(ValueError, match=cause):
        project(**good | change)
