title: Generating rows of a table, given some of its columns
order: 15
domain: table
datasets: [rand_health]
couplings: [independent, global_ot, class_ot]
guidance: [none, cfg, gradient]
projections: [none, es, cs]
seeds: [0, 1, 2]
network: {kind: residual_mlp, width: 128, depth: 2, embedding: 32}
train: {steps: 1200, batch: 256, lr: 8.0e-3, decay: cosine, warmup: 50, label_dropout: 0.2, clip: 1, pairs: 1024}
helpers:
  classifier:
    network: {kind: perceptron, width: 64, depth: 2}
    train: {steps: 600, batch: 256, lr: 5.0e-3, decay: cosine, weight_decay: 0.1}
    settings: {noisy_share: 0.5}
  weak: {train: {steps: 150}}
sample: {count: 1500, steps: 24, trail_samples: 128}
sweep: {w: [1, 1.5, 2, 3]}
tuning: {count: 1500, trials: 8}
metrics: [mmd, w2, classifier_auc, adherence, spread, memorised, nearest_ratio, network_calls]

grids:
  main:
    guidance: [none, cfg]
    projections: [none]
  best_w: &best_w
    caption: Each coupling at its own best w
    guidance: [none, cfg]
    projections: [none]
    tune: {w: auto}
  matched:
    <<: *best_w
    caption: Global Transport from its matched source, at its best w
    couplings: [global_ot]
    options: {source: matched}
  classifier:
    caption: Classifier guidance of the unconditional flow under each projection. The unguided rows know no condition
    couplings: [independent]
    guidance: [none, gradient]
    options: {base: unconditional}
    metrics: [mmd, w2, classifier_auc, adherence, spread, violation_rate, limited_rate]

figures:
  by_w: {kind: lines, caption: "Unbiased MMD² under the condition against w, with 95% intervals", grid: main, x: w, y: mmd, columns: dataset, lines: coupling}
  adherence: {kind: lines, caption: "Adherence to the condition against w. Above the reference, rows follow it more than real ones do", grid: main, x: w, y: adherence, columns: dataset, lines: coupling}
  rows: {kind: scatter, caption: "Generated rows over the held-out rows in grey, in the first two principal components", grid: main, where: {guidance: cfg}, rows: [coupling, dataset], columns: w}

tiers:
  smoke:
    couplings: [independent, global_ot]
    projections: [none, es]
    seeds: [0]
    network: {width: 48}
    train: {steps: 150, batch: 64, pairs: 128}
    helpers: {classifier: {train: {steps: 60}}, weak: {train: {steps: 10}}}
    sample: {count: 200, steps: 6}
    tuning: {count: 200, trials: 4}
    sweep: {w: [1, 2]}
    grids: {best_w: {tune: {w: [1, 2]}}, matched: null, classifier: {tune: {scale: [1, 2], delta: [0.1, 1]}}}
    figures: {adherence: null}
  desk: &desk
    couplings: [independent, global_ot, class_ot, entropic_ot, semidiscrete_ot]
    projections: [none, es, as, cs, cs_strict]
    seeds: [0, 1, 2, 3, 4]
    network: {depth: 3}
    train: {steps: 4000, lr: 6.0e-3}
    helpers: {classifier: {train: {steps: 1500}}}
    sample: {count: 4000, steps: 64}
    tuning: {count: 4000, trials: 10}
    grids: {classifier: {couplings: [independent, global_ot]}}
  paper: *desk

definitions:
  rand_health: {title: "The RAND Health Insurance Experiment's first year: 5,638 people", builtin: rand_health, condition: [health, age]}
