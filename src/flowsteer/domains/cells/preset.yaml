title: Generating cells of a given type
order: 10
domain: cells
datasets: [pbmc68k_reduced]
couplings: [independent, global_ot, class_ot]
guidance: [none, cfg, gradient]
projections: [none, es, as, cs, cs_strict]
seeds: [0, 1, 2]
network: {kind: residual_mlp, width: 96, depth: 2, embedding: 32}
train: {steps: 1000, batch: 128, lr: 4.0e-3, decay: cosine, warmup: 50, label_dropout: 0.2, clip: 1, pairs: 1024}
helpers:
  autoencoder:
    network: {kind: autoencoder, hidden: [128], latent: 24}
    train: {steps: 400, batch: 128, lr: 3.0e-3, decay: cosine, warmup: 20, weight_decay: 0.1, clip: 1}
  classifier:
    network: {kind: perceptron, width: 64, depth: 2}
    train: {steps: 400, batch: 128, lr: 5.0e-3, decay: cosine, weight_decay: 0.1}
    settings: {noisy_share: 0.5}
  weak: {train: {steps: 150}}
sample: {count: 5000, steps: 24, trail_samples: 256}
sweep: {w: [1, 1.5, 2, 3]}
tuning: {count: 2000, trials: 8}
# W2 rewards shrunken samples, so the unbiased MMD decides.
metrics: [mmd, w2, spread, accuracy, cfgen_mmd, memorised, nearest_ratio, prediction_gap, yoyo_depth, network_calls]

grids:
  main:
    guidance: [none, cfg]
    projections: [none]
  counts:
    caption: Whether the counts look real, gene by gene
    couplings: [independent]
    guidance: [none]
    projections: [none]
    metrics: [mmd, forest_auc, dispersion, detected, correlations, marker_contrast]
    recommend: false
  best_w: &best_w
    caption: "Each coupling at its own best w, by W2 as in the paper"
    guidance: [none, cfg]
    projections: [none]
    tune: {w: auto}
    metrics: [w2, mmd, spread, accuracy, cfgen_mmd, network_calls]
    recommend: false
  matched:
    caption: Global Transport from its matched source
    couplings: [global_ot]
    guidance: [none, cfg]
    projections: [none]
    options: {source: matched}
  matched_best_w:
    <<: *best_w
    caption: "Global Transport from its matched source, at its best w by W2"
    couplings: [global_ot]
    options: {source: matched}
  classifier:
    caption: Classifier guidance of the unconditional flow under each projection. The unguided rows know no label
    couplings: [independent, global_ot]
    guidance: [none, gradient]
    options: {base: unconditional}
    metrics: [mmd, w2, spread, accuracy, violation_rate, limited_rate, ascent_rate]

tables:
  by_w: {caption: Per-type W2 and unbiased MMD under CFG, grid: main, where: {guidance: cfg}, rows: [dataset, coupling], columns: w, metrics: [w2, mmd]}
  table_5: {caption: "Global Transport, Table 5: CFGen's MMD and W2, at w = 1 and at the tuned w", grid: best_w, rows: [coupling, guidance], columns: dataset, metrics: [cfgen_mmd, w2]}
  matched: {caption: "The standard and the matched source, at w = 1 and at the tuned w", grid: [best_w, matched_best_w], rows: [dataset, coupling, source], columns: guidance, metrics: [w2, mmd, accuracy]}
figures:
  cost: {kind: cost, caption: "Quality against cost; each point is a row's mean over seeds", grid: main, x: network_calls, y: w2, columns: dataset, lines: [coupling, guidance]}
  by_w: {kind: lines, caption: "Per-type W2 against w, with 95% intervals", grid: main, x: w, y: w2, columns: dataset, lines: coupling}
  cells: {kind: scatter, caption: "Generated cells by type over the held-out cells in grey, in the first two principal components", grid: main, where: {guidance: cfg}, rows: [coupling, dataset], columns: w}
  markers: {kind: heatmap, caption: "Marker genes in held-out and in generated cells, at the tuned w", grid: best_w, where: {guidance: cfg}, rows: coupling}
  yoyo: {kind: curves, caption: The mean norm along guided paths, grid: main, where: {guidance: cfg}, y: norm, rows: dataset, columns: w, lines: coupling}

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Global Transport helps cells at each coupling's best w, paper: Global Transport, metric: w2, grid: best_w,
     where: {guidance: cfg}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: A matched source improves Global Transport on cells at its best w, paper: flowsteer, metric: mmd, grid: [best_w, matched_best_w],
     where: {guidance: cfg}, treatment: {coupling: global_ot, source: matched}, control: {coupling: global_ot}, below: 0}

tiers:
  smoke:
    couplings: [independent, global_ot]
    projections: [none, es]
    seeds: [0]
    train: {steps: 100, pairs: 128}
    helpers: {autoencoder: {train: {steps: 60}}, classifier: {train: {steps: 30}}, weak: {train: {steps: 10}}}
    sample: {steps: 6}
    sweep: {w: [1, 2]}
    tuning: {trials: 4}
    grids: {best_w: {tune: {w: [1, 2]}}, matched: null, matched_best_w: null}
    figures: {cost: null, yoyo: null}
  desk:
    datasets: [pbmc_facs]
    grids: {counts: {couplings: null, guidance: [none, cfg]}}
    couplings: [independent, global_ot, class_ot, entropic_ot, semidiscrete_ot]
    seeds: [0, 1, 2, 3, 4]
    train: {steps: 1500}
    helpers: {autoencoder: {train: {steps: 800}}, classifier: {train: {steps: 800}}}
    sample: {steps: 32}
    tuning: {trials: 10}
  paper:
    datasets: [pbmc3k, dentategyrus, hlca]
    couplings: [independent, global_ot, class_ot, entropic_ot, semidiscrete_ot]
    network: {width: 32, depth: 3, embedding: 20, time_scale: 1000, skip: false}
    # 1500 epochs for a flow and 300 for an autoencoder, over 72% of each atlas.
    train: {steps: 44500, batch: 64, lr: 1.0e-4, decay: constant, warmup: 0, weight_decay: 1.0e-6, pairs: 4096}
    helpers:
      autoencoder:
        network: {hidden: [512, 256], latent: 50}
        train: {steps: 2230, batch: 256, lr: 1.0e-3, decay: constant, warmup: 0, weight_decay: 1.0e-5}
        settings: {standardise: false}
      classifier: {network: {width: 256}, train: {steps: 10000, batch: 256, lr: 1.0e-3}}
    options: {dispersion_fit: learned}
    sample: {count: 4000, solver: dopri5}
    tuning: {count: 10000, trials: 10}
    compute: {gpus: 1, threads: 4, memory_gb: 32, data_seconds: 1200, step_seconds: 0.004, score_seconds: 0.002, sample_bytes: 400}
    per_dataset:
      dentategyrus:
        train: {steps: 76800, batch: 256}
        helpers: {autoencoder: {train: {steps: 15370}}}
      hlca:
        network: {width: 64, embedding: 100}
        train: {steps: 2468000, batch: 256}
        helpers: {autoencoder: {network: {latent: 100}, train: {steps: 493500}}}
        sample: {count: 200000}
    grids:
      classifier: {datasets: [pbmc3k], sample: {solver: euler, steps: 64}}

definitions:
  pbmc68k_reduced: {title: "scanpy's 700 PBMC cells (10x Genomics)", builtin: pbmc68k_reduced}
  pbmc_facs: {title: "3,774 bead-sorted PBMCs (Zheng et al. 2017)", public: pbmc_facs, label: cell_type}
  pbmc3k: {title: "PBMC3K, CFGen's split", public: pbmc3k, label: cell_type, layer: X_counts, min_cells: 2}
  dentategyrus: {title: "Dentate gyrus, CFGen's split", public: dentategyrus, label: clusters, layer: X_counts, min_cells: 2}
  hlca: {title: "Human Lung Cell Atlas core, CFGen's split", public: hlca, label: cell_type, layer: X_counts, min_cells: 2}

public:
  pbmc_facs:
    files:
      path: {name: pbmc_facs.h5ad, how: "Save the data set pbmc_facs of the R package fastTopics here, as docs/cells.md shows."}
    expect: {summary.json: {genes_in_file: 16791, cells: 3774}}
  pbmc3k:
    files:
      path: &cfgen
        name: cfgen/pbmc3k_train.h5ad
        archive: {name: cfgen/datasets.zip, url: "https://zenodo.org/records/15031364/files/datasets.zip?download=1", md5: c0a6582b05e6ce758811e58d703c0aff}
        how: Run `flowsteer fetch`, or unpack it from datasets.zip of https://zenodo.org/records/15031364 to this place.
      test_path: {<<: *cfgen, name: cfgen/pbmc3k_test.h5ad}
    expect: {summary.json: {genes_in_file: 8573}}
  dentategyrus:
    files:
      path: {<<: *cfgen, name: cfgen/dentategyrus_train.h5ad}
      test_path: {<<: *cfgen, name: cfgen/dentategyrus_test.h5ad}
    expect: {summary.json: {genes_in_file: 17002}}
  hlca:
    files:
      path: {<<: *cfgen, name: cfgen/hlca_core_train.h5ad}
      test_path: {<<: *cfgen, name: cfgen/hlca_core_test.h5ad}
    expect: {summary.json: {genes_in_file: 27997}}

targets:
  transport_table_5: [tables/cells_table_5]
