title: Energy Matching with and without projection
order: 50
domain: energy_matching
datasets: [wide_moons]
couplings: [global_ot]
projections: [none, es]
seeds: [0, 1, 2]
network: {kind: scalar_potential, width: 64, depth: 4}
train: {steps: 1200, batch: 128, lr: 8.0e-3, decay: cosine, warmup: 50}
helpers:
  contrast:
    train: {steps: 100, batch: 128, lr: 3.0e-4}
    settings: {tau: 0.8, hottest: 0.15, contrast: 2, chain_steps: 100}
sample: {count: 512, steps: 200, until: 2, trail_samples: 512, trail_times: 21}
tuning: {count: 512}
options: {threshold: 1.0}
sweep: {tau: [0.5, 0.7, 0.9], delta: [1]}
metrics: [steps_to_threshold, seconds_to_threshold, reached, w2, mmd, spread, steps_to_converge, violation_rate, limited_rate]
grids:
  main: {}
  local_floor:
    caption: "Lyapunov Guidance, Proposition 1: V is measured from the nearby minimum"
    projections: [es]
    options: {floor: local}
    sweep: {tau: [0.7]}
    recommend: false
tables:
  threshold: {caption: "Steps and seconds until W2 first falls to the threshold, and W2 at the end", grid: main, rows: [tau, projection], metrics: [steps_to_threshold, seconds_to_threshold, reached, w2, steps_to_converge]}
figures:
  figure_7_time: {kind: lines, caption: "Lyapunov Guidance, Figure 7: steps to the W2 threshold against tau, with 95% intervals", grid: main, x: tau, y: steps_to_threshold, lines: projection}
  figure_7_converged: {kind: curves, caption: "Lyapunov Guidance, Figure 7: W2 to each run's own final samples along sampling, with 95% intervals", grid: main, y: w2_to_converged, columns: tau, lines: projection}
  figure_7_curves: {kind: curves, caption: "Beside Lyapunov Guidance's Figure 7: W2 to the data along sampling, with 95% intervals", grid: main, y: w2, columns: tau, lines: projection}
  figure_7_paths: {kind: scatter, caption: "Lyapunov Guidance, Figure 7: final samples and some paths", grid: main, where: {tau: 0.7}, rows: tau, columns: [projection, delta]}
  floors: {kind: scatter, caption: "Final samples and some paths under es, with one floor for V and with a local one", where: {tau: 0.7, projection: es}, rows: delta, columns: [projection, floor]}
# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: es speeds up Energy Matching, paper: Lyapunov Guidance, metric: steps_to_threshold, grid: main,
     treatment: {projection: es}, control: {projection: none}, relative: true, below: 0}

tiers:
  smoke:
    seeds: [0]
    network: {width: 32}
    train: {steps: 60}
    helpers: {contrast: {train: {steps: 3}, settings: {chain_steps: 20}}}
    sample: {count: 64, steps: 20, trail_samples: 64, trail_times: 6}
    tuning: {count: 64, trials: 4}
    sweep: {tau: [0.7]}
  desk:
    seeds: [0, 1, 2, 3, 4]
    train: {steps: 4000}
    helpers: {contrast: {train: {steps: 200}, settings: {chain_steps: 200}}}
    sample: {count: 1024, trail_samples: 1024}
    sweep: {tau: [0.3, 0.5, 0.7, 0.9], delta: [1, 4]}
    grids: {local_floor: {sweep: &one_tau {tau: [0.7]}}}
  paper:
    seeds: [0, 1, 2, 3, 4]
    network: {width: 256}
    train: {steps: 20000, lr: 1.0e-4, decay: constant, warmup: 0}
    helpers: {contrast: {train: {steps: 2000, lr: 1.0e-4}, settings: {chain_steps: 200}}}
    sample: {count: 1024, steps: 300, until: 3, trail_samples: 1024, trail_times: 61}
    sweep: {tau: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1], delta: [1, 4]}
    grids: {local_floor: {sweep: *one_tau}}
    compute: {step_seconds: 0.3, score_seconds: 0.005}

definitions:
  wide_moons: {title: "8 Gaussians to moons, at Energy Matching's size", task: wide_moons}

targets:
  lyapunov_figure_7: [figures/energy_matching_figure_7_time, figures/energy_matching_figure_7_converged, figures/energy_matching_figure_7_curves, figures/energy_matching_figure_7_paths]
