title: Restoring images from noisy measurements
order: 70
domain: inverse
datasets: [digits]
couplings: [independent, global_ot]
guidance: [none, gradient, cov_a, cov_g, sim_a, pigdm, mc, pnp_flow, flower]
projections: [none, es, as, cs, cs_strict]
seeds: [0, 1, 2]
network: {kind: unet, width: 16, multipliers: [1, 2], blocks: 1, lean: true}
train: {steps: 1000, batch: 32, lr: 6.0e-3, decay: cosine, warmup: 30, clip: 1, pairs: 512}
helpers:
  judge:
    network: {kind: convnet, width: 8}
    train: {steps: 300, batch: 64, lr: 5.0e-3, decay: cosine, warmup: 20}
sample: {count: 48, steps: 8, batch: 64, trail_samples: 0, block: seed}
sweep: {task: [inpainting, deblurring, super_resolution]}
# The paper tier searches the schedules too. These are the ones that validation data chose at the desk tier.
methods:
  gradient: {schedule: constant}
  cov_a: {schedule: constant}
  cov_g: {schedule: constant}
  pigdm: {schedule: linear}
  mc: {points: 512}
tuning: {count: 16, trials: 7}
metrics: [psnr, ssim, fd_classifier, kd_classifier, mean_v, violation_rate, limited_rate, ascent_rate, network_calls, backward_calls, seconds]

grids:
  main:
    sweep: {task: [inpainting]}
  other_tasks:
    couplings: [independent]
    projections: [none, es, cs]
    sweep: {task: [deblurring, super_resolution]}
  prescribed:
    caption: The prescribed rate 2 / (1 - t), which leaves no delta to tune
    couplings: [independent]
    guidance: [none, cov_a, pigdm]
    projections: [none, es, cs, cs_strict]
    sweep: {delta: [prescribed]}
  one_delta:
    caption: One delta for all three tasks
    couplings: [independent]
    guidance: [none, cov_a, pigdm]
    projections: [none, es, cs]
    sweep: {delta: [1]}
    recommend: false
  steps:
    caption: PSNR by the number of steps, with each guidance tuned anew for each
    couplings: [independent]
    guidance: [none, cov_a, pigdm, pnp_flow, flower]
    projections: [none, cs_strict]
    sweep: {task: [inpainting], steps: [2, 4, 8, 16], delta: [prescribed]}
    metrics: [psnr, ssim, fd_classifier, network_calls, backward_calls, seconds]
    recommend: false

tables:
  table_2: &as_published
    caption: "Lyapunov Guidance, Table II: inpainting"
    grid: [main, other_tasks]
    where: {task: inpainting, projection: &published [none, es, cs]}
    rows: [coupling, guidance]
    columns: projection
    metrics: [fid, fd_dinov2, fd_classifier, lpips, psnr, ssim]
    choices: false
  table_4: {<<: *as_published, caption: "Lyapunov Guidance, Table IV: super-resolution", where: {task: super_resolution, projection: *published}}
  table_5: {<<: *as_published, caption: "Lyapunov Guidance, Table V: deblurring", where: {task: deblurring, projection: *published}}
  projections: {caption: Each guidance under each projection, grid: [main, other_tasks], rows: [task, coupling, guidance], columns: projection, metrics: [psnr], choices: false}
  rates:
    caption: Delta tuned for each task, one delta for all, and the prescribed rate, with the independent flow
    grid: [main, other_tasks, one_delta, prescribed]
    where: {coupling: independent, guidance: [none, cov_a, pigdm], projection: *published}
    rows: [task, guidance]
    columns: [projection, delta]
    metrics: [psnr]
    choices: false
figures:
  cost: {kind: cost, caption: "PSNR against forward calls; cov_g and pigdm make as many backward calls. Each point is a row's mean over seeds", grid: steps, x: network_calls, y: psnr, columns: task, lines: [guidance, projection]}
  figure_12: &strips
    kind: images
    caption: "Lyapunov Guidance, Figure 12: inpainting with the OT flow. reference shows the originals"
    grid: main
    where: {coupling: global_ot, task: inpainting, projection: *published}
    rows: guidance
    columns: projection
  figure_13:
    <<: *strips
    caption: "Lyapunov Guidance, Figure 13: inpainting with the independent flow. reference shows the originals"
    where: {coupling: independent, task: inpainting, projection: *published}
  tasks:
    kind: images
    caption: Every task with the independent flow and no projection. reference shows the originals
    grid: [main, other_tasks]
    where: {coupling: independent, projection: none}
    rows: guidance
    columns: task

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Projection improves inpainting, paper: Lyapunov Guidance, metric: psnr, grid: [main, other_tasks],
     where: {task: inpainting, guidance: [cov_a, cov_g, sim_a, pigdm, mc]}, treatment: {projection: [es, cs]}, control: {projection: none}, above: 0}
  - {claim: Projection improves deblurring, paper: Lyapunov Guidance, metric: psnr, grid: [main, other_tasks],
     where: {task: deblurring, guidance: [cov_a, cov_g, sim_a, pigdm, mc]}, treatment: {projection: [es, cs]}, control: {projection: none}, above: 0}
  - {claim: Projection improves super-resolution, paper: Lyapunov Guidance, metric: psnr, grid: [main, other_tasks],
     where: {task: super_resolution, guidance: [cov_a, cov_g, sim_a, pigdm, mc]}, treatment: {projection: [es, cs]}, control: {projection: none}, above: 0}
  - {claim: Projection costs little on images, paper: Lyapunov Guidance, metric: seconds, grid: [main, other_tasks],
     where: {guidance: [cov_a, cov_g, sim_a, pigdm, mc]}, treatment: {projection: [es, cs]}, control: {projection: none}, relative: true, below: 0.25}
  - {claim: "PnP-Flow gains 1 dB over the mean of cov_a, cov_g, sim_a and pigdm", paper: flowsteer, metric: psnr, grid: [main, other_tasks],
     where: {projection: none}, treatment: {guidance: pnp_flow}, control: {guidance: [cov_a, cov_g, sim_a, pigdm]}, above: 1}
  - {claim: "Flower gains 1 dB over the mean of cov_a, cov_g, sim_a and pigdm", paper: flowsteer, metric: psnr, grid: [main, other_tasks],
     where: {projection: none}, treatment: {guidance: flower}, control: {guidance: [cov_a, cov_g, sim_a, pigdm]}, above: 1}

tiers:
  smoke:
    couplings: [global_ot]
    guidance: [none, cov_a, pigdm, mc]
    projections: [none, cs]
    seeds: [0]
    train: {steps: 80, pairs: 64}
    helpers: {judge: {train: {steps: 30}}}
    sample: {count: 16, steps: 6}
    methods:
      cov_a: {scale: [1, 4], schedule: constant}
      pigdm: {scale: [0.5, 1], schedule: score}
      mc: {scale: [1, 100], points: 64}
    tune: {delta: [1, 4]}
    tuning: {count: 8, trials: 4}
    sweep: {task: [inpainting]}
    grids: {other_tasks: null, steps: null, one_delta: null, prescribed: {couplings: null, guidance: [none]}}
    figures: {cost: null, figure_13: null, tasks: null}
  desk:
    datasets: [fashion_mnist]
    network: {width: 24, patch: 2}
    train: {steps: 1000, lr: 4.0e-3, warmup: 40}
    helpers: {judge: {network: {width: 16}, train: {steps: 1500, lr: 3.0e-3}}}
    sample: {count: 64, steps: 12}
    tuning: {count: 24, trials: 10}
    grids:
      other_tasks: {couplings: null}
      steps: {sweep: {steps: [3, 6, 12, 24]}}
      perceptual:
        caption: LPIPS on fewer images, since VGG is slow on a CPU
        couplings: [independent]
        guidance: [none, cov_a, pigdm, pnp_flow, flower]
        projections: [none, cs]
        sample: {count: 24}
        metrics: [lpips, psnr]
        recommend: false
      averaged: &averaged
        caption: Averaging draws raises PSNR, and costs calls
        couplings: [independent]
        guidance: [none, pnp_flow, flower]
        projections: [none]
        sample: {count: 24}
        sweep: {task: [inpainting], averaged: [1, 5]}
        metrics: [psnr, lpips, network_calls]
        recommend: false
  paper:
    datasets: [celeba_hq]
    network: {width: 32, multipliers: [1, 2, 4, 8], blocks: 6, attention: [32], lean: false}
    # 500 epochs of 24,000 images.
    train: {steps: 375000, lr: 1.0e-4, decay: constant, warmup: 0, clip: null, precision: bf16, pairs: 256}
    # cov_g and pigdm hold 1.5 GB for each image of a batch.
    sample: {count: 3000, steps: 100, batch: 12, precision: bf16, block: guidance, shards: 6}
    methods:
      gradient: {scale: &wide [0.1, 0.3, 1, 3, 10, 30], schedule: &either [constant, linear]}
      cov_a: {scale: *wide, schedule: *either}
      cov_g: {scale: *wide, schedule: *either}
      sim_a: {scale: *wide, schedule: *either}
      pigdm: {scale: *wide, schedule: [score, linear]}
      mc: {scale: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 1000], points: 256}
    tuning: {count: 96, trials: 8}
    metrics: [psnr, ssim, lpips, fid, kid, mean_v, violation_rate, limited_rate, ascent_rate, network_calls, backward_calls, seconds]
    compute: {gpus: 1, threads: 8, memory_gb: 48, data_seconds: 900, step_seconds: 0.25, call_seconds: 0.003, score_seconds: 0.01,
              sample_bytes: 196612, data_bytes: 5900000000, model_bytes: 540000000}
    grids:
      other_tasks: {couplings: null, projections: null}
      prescribed: {couplings: null, guidance: null}
      one_delta: {couplings: null, guidance: null}
      averaged: {<<: *averaged, couplings: null, sample: {count: 3000}, sweep: {averaged: [1, 5]}, metrics: [psnr, lpips, fid, network_calls]}
      steps: {guidance: null, sweep: {steps: [5, 10, 25, 50, 100]}, metrics: [psnr, ssim, lpips, fid, network_calls, backward_calls, seconds]}

definitions:
  digits: {title: "scikit-learn's digits, 8 x 8", builtin: digits, size: 8, channels: 1, validation: 200, test: 300}
  fashion_mnist: {title: Fashion-MNIST, builtin: fashion_mnist, size: 28, channels: 1, validation: 5000}
  celeba_hq: {title: "CelebA-HQ, 256 x 256", public: celeba_hq, size: 256, channels: 3}

public:
  celeba_hq:
    files:
      path:
        name: celeba_hq_256
        how: Accept CelebA's terms and get CelebA-HQ's 30,000 images. Put their folder or zip at this place, or link it here.
    expect: {images.json: {counts.train: 24000, counts.validation: 3000, counts.test: 3000}}

targets:
  lyapunov_table_2: [tables/inverse_table_2]
  lyapunov_table_4: [tables/inverse_table_4]
  lyapunov_table_5: [tables/inverse_table_5]
  lyapunov_figure_12: [figures/inverse_figure_12]
  lyapunov_figure_13: [figures/inverse_figure_13]
