title: Generating images of a given class
order: 80
domain: class_images
datasets: [digits]
couplings: [independent, global_ot, class_ot]
guidance: [none, cfg, cfg_interval]
projections: [none]
seeds: [0, 1, 2]
network: {kind: sit, size: tiny, depth: 2, patch: 4}
train: {steps: 900, batch: 64, lr: 1.0e-2, decay: cosine, warmup: 40, beta2: 0.95, clip: 1, label_dropout: 0.1, time: logit_normal, pairs: 256}
helpers:
  judge:
    network: {kind: convnet, width: 8}
    train: {steps: 300, batch: 64, lr: 5.0e-3, decay: cosine, warmup: 20}
  weak: {train: {steps: 150}}
  student:
    train: {steps: 80, batch: 64, lr: 1.5e-3, decay: cosine, warmup: 10, beta2: 0.95, clip: 1, label_dropout: 0.1, time: logit_normal}
    settings: {w: 1.5}
sample: {count: 300, steps: 8, batch: 500, trail_samples: 32, trail_times: 9, block: seed}
tuning: {count: 200, trials: 7}
metrics: [fd_classifier, accuracy, precision_classifier, recall_classifier, prediction_gap, yoyo_depth, network_calls]

grids:
  main:
    guidance: [none, cfg]
    sweep: {w: [1, 1.5, 2, 3, 4]}
  best_w: &best_w
    caption: Each coupling at its own best w
    guidance: [none, cfg]
    sweep: {steps: [4, 8]}
  matched:
    <<: *best_w
    caption: Global Transport from its matched source, at its best w
    couplings: [global_ot]
    options: {source: matched}
    sweep: {steps: [8]}
  interval:
    caption: CFG for t in [0.3, 1] only
    guidance: [none, cfg_interval]
    sweep: {w: [1.5, 3]}
  dopri5:
    caption: The adaptive solver
    couplings: [independent, global_ot]
    guidance: [none, cfg]
    sample: {solver: dopri5, tolerance: 1.0e-2}
    sweep: {w: [1, 3]}

tables:
  table_2: {caption: "Global Transport, Table 2: each coupling at its tuned w, by Euler steps", grid: best_w, where: {guidance: cfg}, rows: [coupling], columns: steps, metrics: [fd_classifier, accuracy]}
  table_4: {caption: "Global Transport, Table 4: CFG with dopri5", grid: dopri5, where: {guidance: cfg}, rows: [w], columns: coupling, metrics: [fd_classifier, network_calls]}
  table_9: {caption: "Global Transport, Table 9: CFG throughout", grid: main, where: {guidance: cfg}, rows: [coupling], columns: w, metrics: [fd_classifier, fd_dinov2, fid]}
  table_10: {caption: "Global Transport, Table 10: CFG for t in [0.3, 1]", grid: interval, where: {guidance: cfg_interval}, rows: [coupling], columns: w, metrics: [fd_classifier, fd_dinov2, fid]}
  matched: {caption: "The standard and the matched source, at w = 1 and at the tuned w", grid: [best_w, matched], rows: [steps, coupling, source], columns: guidance, metrics: [fd_classifier, fid, accuracy]}
  accuracy: {caption: How often a classifier agrees with the label asked for, grid: main, where: {guidance: cfg}, rows: [coupling], columns: w, metrics: [accuracy]}
  couplings:
    caption: What each coupling does to training
    grid: main
    where: {guidance: none}
    rows: [coupling]
    metrics: [transport_cost, training_gap, source_mismatch, straightness, chi_squared, batch_wait_share]
figures:
  cost: {kind: cost, caption: "Quality against cost; each point is a row's mean over seeds", x: network_calls, y: fd_classifier, columns: dataset, lines: [coupling, source, guidance]}
  by_w: {kind: lines, caption: "The Fréchet distance against w, with 95% intervals", grid: [main, interval], x: w, y: fd_classifier, rows: guidance, lines: coupling}
  gap: {kind: lines, caption: "The prediction gap along guided paths, with 95% intervals", grid: main, x: w, y: prediction_gap_norm, columns: dataset, lines: coupling}
  yoyo: {kind: curves, caption: "The yo-yo effect: the mean norm along guided paths", grid: main, where: {guidance: cfg, w: [1, 2, 4, 8]}, y: norm, rows: dataset, columns: w, lines: coupling}
  samples: {kind: images, caption: "One image of each of the first classes, all from the same noise", grid: main, where: {guidance: cfg, w: [1, 2, 4]}, rows: [coupling, w]}

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Global Transport is worse at w = 1 on images, paper: Global Transport, metric: [fid, fd_dinov2, fd_classifier], grid: main,
     where: {guidance: none}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, above: 0}
  - {claim: Global Transport is better under guidance on images, paper: Global Transport, metric: [fid, fd_dinov2, fd_classifier], grid: main,
     where: {guidance: cfg, w: [2, 3, 4]}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: Global Transport is better at each coupling's best w on images, paper: Global Transport, metric: [fid, fd_dinov2, fd_classifier], grid: best_w,
     where: {guidance: cfg}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}
  - {claim: A matched source improves Global Transport at its best w on images, paper: flowsteer, metric: [fid, fd_dinov2, fd_classifier], grid: [best_w, matched],
     where: {guidance: cfg}, treatment: &matched {coupling: global_ot, source: matched}, control: {coupling: global_ot}, relative: true, below: 0}
  - {claim: A matched source beats the independent coupling at its best w on images, paper: flowsteer, metric: [fid, fd_dinov2, fd_classifier], grid: [best_w, matched],
     where: {guidance: cfg}, treatment: *matched, control: {coupling: independent}, relative: true, below: 0}

tiers:
  smoke:
    couplings: [independent, global_ot]
    guidance: [none, cfg]
    seeds: [0]
    network: {width: 32}
    train: {steps: 150, lr: 1.0e-2, warmup: 10, pairs: 64}
    helpers: {judge: {train: {steps: 80}}, weak: {train: {steps: 10}}, student: {train: {steps: 30, warmup: 0}}}
    sample: {count: 500, steps: 4, batch: 125}
    tuning: {count: 50, trials: 4}
    grids: {main: {sweep: {w: [1, 3]}}, best_w: {couplings: [independent], sweep: null, tune: {w: [1, 3]}}, matched: null, interval: null, dopri5: null}
    figures: {cost: null, by_w: null, gap: null, yoyo: null}
  desk:
    datasets: [fashion_mnist_14]
    couplings: [independent, global_ot, class_ot, semidiscrete_ot]
    network: {kind: residual_mlp, width: 160, depth: 3, time_scale: 10}
    train: {steps: 2500, batch: 128, lr: 5.0e-3, warmup: 100, pairs: 2048}
    helpers:
      judge: {network: {width: 16}, train: {steps: 1000}}
      semidiscrete: {settings: {components: 32, tolerance: 0.1, most_steps: 600}}
      weak: {train: {steps: 400}}
      student: {train: {steps: 700, batch: 128, lr: 2.0e-3, warmup: 30}, settings: {encoder_depth: 0}}
    sample: {count: 2000, steps: 16, trail_samples: 128, trail_times: 17}
    tuning: {count: 2000, trials: 10}
    grids:
      main: {sweep: {w: [1, 1.5, 2, 3, 4, 6]}}
      best_w: {sweep: {steps: [4, 16]}}
      matched: {sweep: {steps: [4, 16]}}
      interval: {sweep: {w: [1.5, 3, 6]}}
      dopri5: {couplings: null, sample: {tolerance: 1.0e-3}}
  paper:
    datasets: [imagenet_256]
    couplings: [independent, global_ot, class_ot, semidiscrete_ot]
    seeds: [0]
    network: {size: B, depth: null, patch: 2}
    options: {size: B}
    train: &recipe {steps: 800000, batch: 256, lr: 1.0e-4, decay: constant, warmup: 0, ema: 0.9999, precision: bf16, pairs: 2048}
    helpers:
      codec: {settings: {vae: stabilityai/sd-vae-ft-ema, shards: 32}}
      judge: {network: {width: 32}, train: {steps: 20000, batch: 256, lr: 1.0e-3}}
      semidiscrete: {settings: {components: 500}}
      weak: {train: {steps: 100000}}
      student: {train: {<<: *recipe, steps: 400000}, settings: {w: 2}}
    sample: {count: 50000, steps: 64, batch: 250, trail_samples: 250, trail_times: 17, block: guidance, shards: 25}
    tuning: {count: 10000, trials: 10}
    # Only the tuned rows compete, which spares the others their validation samples.
    recommend: false
    compute: {gpus: 1, train_devices: 4, threads: 8, memory_gb: 64, data_seconds: 20000, step_seconds: 0.6, call_seconds: 3.0e-3, score_seconds: 0.03, sample_bytes: 16384, data_bytes: 262000000000, model_bytes: 2700000000}
    metrics: [fid, fd_dinov2, precision, recall, accuracy, prediction_gap, yoyo_depth, network_calls]
    grids:
      main: {sweep: {w: [1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10]}}
      main_l: {caption: SiT-L/2, couplings: &three [independent, global_ot, class_ot], guidance: [none, cfg], options: {size: L}, sweep: {w: [1, 1.5, 1.75, 2, 2.5, 3, 3.5, 4]}}
      main_xl: {caption: SiT-XL/2, couplings: &two [independent, global_ot], guidance: [none, cfg], options: {size: XL}, sweep: {w: [1, 1.5, 1.75, 2, 2.25, 2.5, 3, 3.5, 4]}}
      best_w: &tuned {<<: *best_w, sweep: {steps: [16, 32, 64], tuned_by: [inception, dinov2]}, recommend: true}
      matched: {<<: *tuned, caption: "Global Transport from its matched source, at its best w"}
      best_w_l: {<<: *tuned, couplings: *three, options: {size: L}}
      best_w_xl: {<<: *tuned, couplings: *two, options: {size: XL}}
      interval: {couplings: *two, sweep: {size: [B, L, XL], w: &inside [1.5, 2, 2.5, 3, 4]}}
      interval_class_ot: {caption: "CFG for t in [0.3, 1] only", couplings: [class_ot], guidance: [none, cfg_interval], sweep: {w: *inside}}
      dopri5: {couplings: null, sample: {tolerance: 1.0e-3}, sweep: {w: [1, 2, 3, 4]}}
    tables:
      table_1: {caption: "Global Transport, Table 1: SiT-XL/2 under CFG for t in [0.3, 1], with 64 Euler steps", grid: interval, where: {size: XL, guidance: cfg_interval}, rows: [coupling, w], metrics: [fid, fd_dinov2, precision, recall, network_calls]}
      table_2: &table_2 {caption: "Global Transport, Table 2: each coupling at its tuned w, by Euler steps", grid: [best_w, best_w_l, best_w_xl], where: {guidance: cfg, tuned_by: inception}, rows: [size, coupling], columns: steps, metrics: [fid]}
      table_2_dinov2: {<<: *table_2, where: {guidance: cfg, tuned_by: dinov2}, metrics: [fd_dinov2]}
      matched: {where: {tuned_by: inception}}
      table_4: {metrics: [fid, fd_dinov2, network_calls]}
      table_9: &table_9 {caption: "Global Transport, Table 9: CFG throughout", grid: [main, main_l, main_xl], where: {guidance: cfg}, rows: [size, w], columns: coupling, metrics: [fid], published: transport_table_9}
      table_9_dinov2: {<<: *table_9, metrics: [fd_dinov2]}
      table_10: {grid: [interval, interval_class_ot], rows: [size, coupling], metrics: [fid], published: transport_table_10}
    figures:
      cost: {y: fid, columns: size}
      by_w: {grid: [main, main_l, main_xl, interval, interval_class_ot], y: fid, rows: size, columns: guidance}

definitions:
  fashion_mnist_14: {title: "Fashion-MNIST at 14 x 14, 10,000 training images", builtin: fashion_mnist, size: 14, channels: 1, validation: 5000, limit: 10000}
  imagenet_256: {title: "ImageNet, 256 x 256", public: imagenet, size: 256, channels: 3, labelled: true, test: 0, classifier: microsoft/resnet-50, equal_classes: true}

public:
  imagenet:
    files:
      path: {name: imagenet, how: "Get ILSVRC 2012 from https://image-net.org and put, or link, its train and val folders here, each with one folder a class."}
    expect: {images.json: {classes: 1000, counts.train: 1281167, counts.validation: 50000}}

targets:
  transport_table_1: [tables/class_images_table_1]
  transport_table_2: [tables/class_images_table_2, tables/class_images_table_2_dinov2]
  transport_table_4: [tables/class_images_table_4]
  transport_table_9: [tables/class_images_table_9, tables/class_images_table_9_dinov2]
  transport_table_10: [tables/class_images_table_10]
  transport_figure_images_gap: [figures/class_images_gap]
  transport_figure_images_yoyo: [figures/class_images_yoyo]
  transport_figure_images_by_w: [figures/class_images_by_w]
  transport_figure_images_samples: [figures/class_images_samples]
