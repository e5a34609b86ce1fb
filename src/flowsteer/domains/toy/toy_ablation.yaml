like: toy
title: The rate, the gain and the initial distribution
order: 30
datasets: [eight_gaussians]
couplings: [independent]
guidance: [gradient, cov_a, mc]
projections: [none, es, cs]
metrics: [w2, mode_error, mean_v, violation_rate]
recommend: false
grids:
  main:
    caption: The rate delta by the gain k of gradient guidance, here called scale
    guidance: [gradient]
    sweep: {scale: [0.5, 1, 1.5], delta: [0.2, 0.4, 0.6, 0.8, 1, 1.5, 2]}
  initial:
    caption: "Lyapunov Guidance, Appendix B-D: starting from p0 (source) and from p0 exp(-J) (tilted)"
    projections: [none, es]
    sweep: {initial: [source, tilted], delta: [0.4]}
  contraction:
    caption: "Lyapunov Guidance, Theorem 6: how fast samples from p0 and from p0 exp(-J) draw together, at scale 1. The theorem's rate is delta"
    guidance: [gradient]
    projections: [none, es]
    options: {initial: both}
    sample: {trail_samples: 256, trail_times: 11}
    sweep: {scale: [1], delta: [0.4, 2]}
    metrics: [distance_left, contraction_rate, pair_rate, violation_rate]
tables:
  table_1:
    caption: "Lyapunov Guidance, Table I: delta by k, here called scale"
    grid: main
    rows: [guidance, delta]
    columns: [projection, scale]
    metrics: [w2]
  initial: {caption: "Lyapunov Guidance, Appendix B-D: robustness to the initial distribution", grid: initial, rows: [guidance, projection], columns: initial, metrics: [w2, mode_error]}
figures:
  figure_5:
    kind: scatter
    caption: "Lyapunov Guidance, Figure 5: gradient guidance without projection, then under es at each delta. Shading is V"
    grid: main
    where: {guidance: gradient, projection: [none, es]}
    rows: scale
    columns: [projection, delta]
  delta: {kind: lines, caption: "W2 against delta, with 95% intervals", grid: main, x: delta, y: w2, columns: scale, lines: projection}
  contraction: {kind: curves, caption: "W2 between samples from p0 and from p0 exp(-J), over that at the start. Theorem 6 of Lyapunov Guidance bounds it by exp(-delta t)", grid: contraction, y: distance_left, columns: guidance, lines: projection}
# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Fidelity is insensitive to delta from 0.2 to 1, paper: Lyapunov Guidance, metric: w2, grid: main,
     where: {guidance: gradient, projection: [es, cs]}, treatment: {delta: 1.0}, control: {delta: 0.2}, relative: true, above: -0.1, below: 0.1}
  - {claim: Fidelity is insensitive to the initial distribution, paper: Lyapunov Guidance, metric: w2, grid: initial,
     where: {projection: es}, treatment: {initial: tilted}, control: {initial: source}, relative: true, above: -0.1, below: 0.1}

tiers:
  smoke:
    guidance: [gradient]
    grids: {main: {sweep: {scale: [1], delta: [0.2, 1]}}, contraction: null}
  quick:
    sample: {count: 1024}
    grids: {contraction: {sample: {count: 256}}}
  desk:
    seeds: [0, 1, 2, 3, 4]
    sample: {count: 2048}
    grids: {contraction: {guidance: null, sample: {count: 1024, trail_samples: 1024, trail_times: 9}}}
  paper:
    guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]
    grids: {contraction: {guidance: null, sample: {count: 2048, trail_samples: 2048, trail_times: 21}}}

targets:
  lyapunov_table_1: [tables/toy_ablation_table_1]
  lyapunov_figure_5: [figures/toy_ablation_figure_5]
