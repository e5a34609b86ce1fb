title: Couplings under guidance on 40 Gaussians
order: 60
domain: gmm40
datasets: [gmm40_spatial, gmm40_random]
couplings: [independent, global_ot, class_ot, entropic_ot, semidiscrete_ot]
guidance: [none, cfg, cfg_interval, cfg_zero_star, apg, autoguidance, gradient]
projections: [none, es, as, cs, cs_strict]
seeds: [0, 1, 2]
# No sines of x, as in the notebook: they sharpen the modes, but spoil the extrapolation that Global Transport rests on.
network: {kind: mlp, width: 64, depth: 3, activation: silu, frequencies: 4}
train: {steps: 1200, batch: 256, lr: 1.0e-2, decay: cosine, warmup: 50, label_dropout: 0.15}
helpers:
  weak: {train: {steps: 200}}
  classifier:
    network: {kind: perceptron, width: 64, depth: 2}
    train: {steps: 500, lr: 1.0e-2, decay: cosine}
    settings: {noisy_share: 0.5}
  student:
    train: {steps: 600, batch: 256, lr: 3.0e-3, decay: cosine, label_dropout: 0.15, time: logit_normal, clip: 1}
    settings: {encoder_depth: 1, w: 1.5}
sample: {count: 1200, steps: 32, trail_samples: 256, trail_times: 17}
tuning: {count: 1200}
metrics: [w2, accuracy, mode_error, near_mode, mmd, spread, prediction_gap, yoyo_depth, overshoot, straightness, network_calls]

grids:
  main:
    datasets: [gmm40_spatial]
    guidance: [none, cfg]
    projections: [none]
    sweep: {w: [1, 1.5, 2, 3, 4, 7], steps: [4, 32]}
  random_classes:
    datasets: [gmm40_random]
    couplings: [independent, global_ot]
    guidance: [none, cfg]
    projections: [none]
    sweep: {w: [1, 1.5, 2, 3, 4, 7]}
  best_w:
    caption: Each coupling at its own best w
    couplings: [independent, global_ot]
    guidance: [none, cfg]
    projections: [none]
  matched:
    caption: Global Transport from its matched source
    datasets: [gmm40_spatial]
    couplings: [global_ot]
    guidance: [none, cfg]
    projections: [none]
    options: {source: matched}
    sweep: {w: [1, 2, 4, 7]}
  matched_best_w:
    caption: Global Transport from its matched source, at its best w
    datasets: [gmm40_spatial]
    couplings: [global_ot]
    guidance: [none, cfg]
    projections: [none]
    options: {source: matched}
  variants:
    caption: The variants of classifier-free guidance
    datasets: [gmm40_spatial]
    couplings: [independent]
    guidance: [none, cfg, cfg_interval, cfg_zero_star, apg, autoguidance]
    projections: [none]
    sweep: {w: [3], ramp: [constant, linear]}
  ot_batch:
    caption: The size of the OT batch
    datasets: [gmm40_spatial]
    couplings: [global_ot]
    guidance: [none, cfg]
    projections: [none]
    sweep: {ot_batch: [16, 256], w: [3]}
    recommend: false
    metrics: [w2, accuracy, transport_cost, source_mismatch, training_gap, batch_wait_share]
  classifier:
    caption: Classifier guidance of the unconditional flow under each projection
    datasets: [gmm40_spatial]
    couplings: [independent, global_ot]
    guidance: [none, gradient]
    options: {base: unconditional}
    metrics: [w2, accuracy, mode_error, near_mode, violation_rate, limited_rate, ascent_rate]

tables:
  by_w: {caption: Per-class W2 of each coupling under CFG, grid: [main, random_classes], where: {guidance: cfg}, rows: [dataset, steps, coupling], columns: w, metrics: [w2]}
  best_w: {caption: Each coupling at its own best w, grid: best_w, rows: [dataset, steps, coupling], columns: guidance, metrics: [w2, accuracy]}
  matched: {caption: Per-class W2 from the standard and from the matched source, grid: [main, matched], where: {guidance: cfg, coupling: [independent, global_ot], w: [1, 2, 4, 7], steps: 32}, rows: [dataset, coupling, source], columns: w, metrics: [w2]}
  couplings:
    caption: What each coupling does to training
    grid: [main, random_classes]
    where: {guidance: none, steps: 32}
    rows: [dataset, coupling]
    metrics: [transport_cost, training_gap, source_mismatch, straightness, chi_squared]
figures:
  cost: {kind: cost, caption: "Quality against cost; each point is a row's mean over seeds", grid: main, x: network_calls, y: w2, columns: dataset, lines: [coupling, guidance]}
  by_w: {kind: lines, caption: "Per-class W2 against w, with 95% intervals", grid: [main, random_classes], x: w, y: w2, rows: dataset, columns: steps, lines: coupling}
  trajectories: {kind: scatter, caption: "Samples by class and some paths under CFG, over the real points in grey", grid: main, where: {guidance: cfg, steps: 32, dataset: gmm40_spatial}, rows: coupling, columns: w}
  gap: {kind: lines, caption: "The prediction gap along guided paths, with 95% intervals", grid: [main, random_classes], where: {steps: 32}, x: w, y: prediction_gap_norm, columns: dataset, lines: coupling}
  yoyo: {kind: curves, caption: "The yo-yo effect: the mean norm along guided paths", grid: main, where: {guidance: cfg, steps: 32, w: [1, 2, 4, 7]}, y: norm, rows: dataset, columns: w, lines: coupling}
  ot_batch: {kind: lines, caption: "Per-class W2 against the OT batch, with 95% intervals", grid: ot_batch, x: ot_batch, y: w2, columns: coupling, lines: [guidance, w]}

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Global Transport is worse at w = 1 on the mixture, paper: Global Transport, metric: w2, grid: main,
     where: {guidance: none}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, above: 0}
  - {claim: Global Transport is better under guidance on the mixture, paper: Global Transport, metric: w2, grid: main,
     where: {guidance: cfg, w: [2, 3, 4]}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: Global Transport is better at each coupling's best w on the mixture, paper: Global Transport, metric: w2, grid: best_w,
     where: {guidance: cfg}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: Global Transport narrows the prediction gap, paper: Global Transport, metric: prediction_gap, grid: main,
     where: {guidance: cfg, w: [2, 3, 4]}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: Global Transport reduces the yo-yo, paper: Global Transport, metric: yoyo_depth, grid: main,
     where: {guidance: cfg, w: [2, 3, 4]}, treatment: {coupling: global_ot}, control: {coupling: independent}, below: 0}
  - {claim: A matched source mends Global Transport at w = 1 on the mixture, paper: flowsteer, metric: w2, grid: [main, matched],
     where: {guidance: none}, treatment: &matched {coupling: global_ot, source: matched}, control: {coupling: global_ot}, relative: true, below: 0}
  - {claim: A matched source halves Global Transport's W2 under strong guidance, paper: flowsteer, metric: w2, grid: [main, matched],
     where: {guidance: cfg, w: [4, 7]}, treatment: *matched, control: {coupling: global_ot}, relative: true, below: -0.5}
  - {claim: A matched source halves the independent coupling's W2 under strong guidance, paper: flowsteer, metric: w2, grid: [main, matched],
     where: {guidance: cfg, w: [4, 7]}, treatment: *matched, control: {coupling: independent}, relative: true, below: -0.5}

tiers:
  smoke:
    datasets: [gmm40_spatial]
    couplings: [independent, global_ot]
    guidance: [none, cfg]
    projections: [none]
    seeds: [0]
    network: {octaves: 4}
    train: {steps: 150, batch: 64, pairs: 256}
    helpers: {weak: {train: {steps: 20}}, classifier: {train: {steps: 50}}, student: {train: {steps: 20, batch: 64}}}
    sample: {count: 128}
    tuning: {count: 64, trials: 4}
    grids: {main: {sweep: {w: [1, 3], steps: [32]}}, best_w: {tune: {w: [1, 1.25, 1.5, 2, 3, 5, 8]}}, matched: null, matched_best_w: null, ot_batch: null, variants: null, classifier: null}
  desk:
    train: {steps: 2000}
    helpers: {weak: {train: {steps: 300}}, student: {train: {steps: 2000}}}
    sample: {count: 2000}
    tuning: {count: 2000}
    grids:
      main: {datasets: null, sweep: {steps: [4, 8, 32]}}
      random_classes: null
      best_w: {couplings: null}
      matched: {datasets: null, sweep: {steps: [4, 32]}}
      matched_best_w: {datasets: null, couplings: [global_ot, entropic_ot, semidiscrete_ot], caption: "Couplings that are blind to the class, from their matched sources, each at its best w"}
      variants: {couplings: [independent, global_ot], tune: {w: auto}}
      ot_batch: {sweep: {ot_batch: [16, 64, 256, 1024]}}
      classifier: {couplings: null}
      beta: &beta
        caption: "Condition-aware OT by its beta, here called weight and in units of the mean squared distance. At 0 it is Global Transport"
        datasets: [gmm40_spatial]
        couplings: [independent, global_ot, class_ot]
        guidance: [none, cfg]
        projections: [none]
        sweep: {weight: [0.01, 0.1, 0.68, 10], w: [3]}
        recommend: false
        metrics: [w2, accuracy, transport_cost, source_mismatch, training_gap, prediction_gap]
    figures: &beta_figure
      beta: {kind: lines, caption: "Per-class W2 of condition-aware OT against its beta, here called weight, with 95% intervals", grid: beta, x: weight, y: w2, columns: dataset, lines: [guidance, w]}
  paper:
    seeds: [0, 1, 2, 3, 4]
    network: {width: 256}
    train: {steps: 8000, lr: 1.0e-3, decay: constant, warmup: 0}
    helpers: {weak: {train: {steps: 1000}}, classifier: {train: {steps: 4000}}, student: {train: {steps: 8000, lr: 5.0e-4}}}
    sample: {count: 8000, batch: 8000, steps: 64, trail_samples: 4000, trail_times: 33, block: seed}
    tuning: {count: 8000, trials: 16, seeds: each}
    compute: {call_seconds: 5.0e-6, step_seconds: 0.01}
    grids:
      main: {datasets: null, sweep: {w: [1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 7, 12, 20], steps: [4, 8, 32, 64]}}
      random_classes: null
      best_w: {couplings: null}
      matched: {datasets: null, sweep: {w: [1, 1.5, 2, 3, 4, 7, 12, 20], steps: [4, 8, 32, 64]}}
      matched_best_w: {datasets: null, couplings: [global_ot, entropic_ot, semidiscrete_ot], caption: "Couplings that are blind to the class, from their matched sources, each at its best w"}
      variants: {datasets: null, couplings: null, tune: {w: auto}}
      ot_batch: {couplings: [global_ot, class_ot], sweep: {ot_batch: [4, 16, 64, 256, 1024, 4096]}}
      classifier: {datasets: null, couplings: null}
      beta: {<<: *beta, datasets: [gmm40_spatial, gmm40_random], sweep: {weight: [0.003, 0.01, 0.03, 0.1, 0.3, 0.68, 3, 10], w: [2, 3, 4]}}
    figures: *beta_figure

definitions:
  gmm40_spatial: {title: "40 Gaussians, classes by region", classes: spatial}
  gmm40_random: {title: "40 Gaussians, classes at random", classes: random}

targets:
  transport_figure_mixture_paths: [figures/gmm40_trajectories]
  transport_figure_mixture_gap: [figures/gmm40_gap]
  transport_figure_mixture_yoyo: [figures/gmm40_yoyo]
