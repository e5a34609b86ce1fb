title: Guidance and projection on low-dimensional tasks
order: 20
domain: toy
datasets: [eight_gaussians, s_curve, moons, exact_2d, exact_64d, steep_64d]
couplings: [independent, global_ot]
guidance: [none, gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive, resample, smc, exact]
projections: [none, es, as, cs, cs_strict]
seeds: [0, 1, 2]
network: {kind: mlp, width: 64, depth: 3, activation: silu, frequencies: 2, octaves: 3}
train: {steps: 1500, batch: 256, lr: 1.0e-2, decay: cosine, warmup: 50}
helpers:
  correction:
    network: {kind: correction, width: 48, activation: silu, octaves: 2}
    train: {steps: 600, batch: 1024, lr: 4.0e-3, decay: cosine}
  log_partition:
    network: {kind: mlp, width: 48, activation: silu, octaves: 2, scalar: true}
    train: {steps: 600, batch: 256, lr: 8.0e-3, decay: cosine}
  potential:
    network: {kind: perceptron, width: 64, depth: 3}
    train: {steps: 500, batch: 256, lr: 1.0e-2, decay: cosine}
  joint:
    network: {kind: mlp, width: 48, activation: silu, octaves: 2}
    train: {steps: 500, batch: 256, lr: 1.0e-2, decay: cosine}
sample: {count: 2048, steps: 20, trail_samples: 48, trail_times: 21}
methods:
  mc: {points: 512, eps: 0.05}
  contrastive: {points: 512}
  sim_mc: {draws: 32}
  resample: {candidates: 4}
  smc: {particles: 4}
tuning: {count: 1024, trials: 8}
metrics: [w2, mode_error, mmd, spread, mean_v, violation_rate, limited_rate, ascent_rate, network_calls, seconds]

grids:
  main:
    datasets: [eight_gaussians]
    guidance: &all [none, gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive, resample]
    projections: [none, es]
  projections:
    caption: Every projection
    datasets: [eight_gaussians]
    couplings: [independent]
    guidance: [none, gradient, cov_a, mc]
  margin:
    caption: "The asymptotic projection as the paper states it, and with the margin of 0.05 in its authors' code, at scale 1"
    datasets: [eight_gaussians]
    couplings: [independent]
    guidance: [none, gradient]
    projections: [none, as]
    sample: {count: 1024}
    sweep: {scale: [1], margin: [0, 0.05]}
    metrics: [w2, mode_error, mean_v, ascent_rate, limited_rate]
    recommend: false
  other_tasks:
    datasets: [s_curve, moons]
    couplings: [independent]
    guidance: [none, gradient, cov_a, cov_g, mc, sim_mc, resample]
    projections: [none, es]
  exact:
    caption: The exact task with the trained flow
    datasets: [exact_2d]
    couplings: [independent]
    guidance: [none, cov_g, mc, resample, exact]
    projections: [none, es]
    sample: {steps: 40}
  stopping:
    caption: W2 along the path
    datasets: [eight_gaussians]
    couplings: [independent]
    guidance: [none, gradient, cov_a, mc]
    projections: [none, es]
    sample: {count: 512, trail_samples: 512, trail_times: 11}
    sweep: {scale: [1], delta: [0.4]}
    metrics: [w2_over_time, w2]
    recommend: false
  steps:
    caption: W2 by the number of steps
    datasets: [eight_gaussians]
    guidance: [none, gradient]
    projections: [none, es]
    sample: {count: 1024}
    sweep: {steps: [2, 4, 8, 16], scale: [1], delta: [0.4]}
    recommend: false
    metrics: [w2, mode_error, network_calls]
  closed_form:
    caption: "The exact task with its closed-form field in place of the network, which leaves each method's own error"
    datasets: [exact_2d, exact_64d]
    couplings: [independent]
    guidance: [none, cov_g, mc, resample, exact]
    projections: [none]
    options: {base: exact}
    # These rows never call the flow.
    network: {octaves: 0}
    train: {steps: 1}
    sample: {count: 1024, steps: 40}
    metrics: [mmd, w2, mode_error, spread, mean_v]
    recommend: false
  particles:
    caption: "Particles against finished candidates, with the closed-form field. Both aim at the exact target, so neither is tuned"
    datasets: [exact_2d, steep_64d]
    couplings: [independent]
    guidance: [none, resample, smc]
    projections: [none]
    options: {base: exact}
    network: {octaves: 0}
    train: {steps: 1}
    sample: {count: 1024, steps: 40}
    methods: {resample: {scale: 1, candidates: null}, smc: {scale: 1, particles: null}}
    sweep: {candidates: [4, 16], particles: [4], population: [1, 1024]}
    metrics: &particle_metrics [mmd, w2, mode_error, spread, mean_v, effective_size, distinct_ancestors, network_calls]
    recommend: false
  trained_particles:
    caption: Particles against as many finished candidates, with the trained flow
    datasets: [exact_2d]
    couplings: [independent]
    guidance: [none, resample, smc]
    projections: [none]
    sample: {steps: 40}
    metrics: *particle_metrics

tables:
  methods:
    caption: Each guidance under each projection
    grid: [main, projections, other_tasks, exact]
    rows: [dataset, coupling, guidance]
    columns: [projection]
    metrics: [w2]
    choices: false
  particles:
    caption: Particles against finished candidates, with the closed-form field
    grid: particles
    rows: [dataset, guidance, candidates, population, particles]
    metrics: [w2, mmd, mode_error, spread, effective_size, distinct_ancestors, network_calls]
figures:
  cost: {kind: cost, caption: "Quality against cost; each point is a row's mean over seeds", grid: main, x: seconds, y: w2, columns: coupling, lines: [guidance, projection]}
  figure_1: {kind: landscape, caption: "Lyapunov Guidance, Figure 1: the landscape of V, the source and the exact target"}
  figure_3:
    kind: scatter
    caption: "Lyapunov Guidance, Figure 3: samples and some paths, without and with es. Shading is V"
    grid: [main, other_tasks]
    where: {coupling: independent, projection: [none, es]}
    rows: [dataset, projection]
    columns: guidance
  figure_6: {kind: curves, caption: "Lyapunov Guidance, Figure 6: W2 against the stopping time at scale 1 and delta 0.4, with 95% intervals", grid: stopping, y: w2, columns: guidance, lines: projection}
  figure_6_steps: {kind: lines, caption: "W2 at t = 1 against the number of steps at scale 1 and delta 0.4, with 95% intervals", grid: steps, x: steps, y: w2, rows: coupling, columns: guidance, lines: projection}
  figure_8:
    kind: scatter
    caption: "Lyapunov Guidance, Figure 8: every projection. Shading is V"
    grid: projections
    where: {coupling: independent, dataset: eight_gaussians}
    rows: projection
    columns: guidance

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: es improves fidelity in 2D, paper: Lyapunov Guidance, metric: w2, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: es}, control: {projection: none}, relative: true, below: 0}
  - {claim: cs improves fidelity in 2D, paper: Lyapunov Guidance, metric: w2, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: cs}, control: {projection: none}, relative: true, below: 0}
  - {claim: es speeds up convergence in 2D, paper: Lyapunov Guidance, metric: w2_over_time, grid: stopping,
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: es}, control: {projection: none}, relative: true, below: 0}
  - {claim: Projection costs little in 2D, paper: Lyapunov Guidance, metric: seconds, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: [es, cs]}, control: {projection: none}, relative: true, below: 0.25}
  - {claim: V falls at 95% of steps under es, paper: Lyapunov Guidance, metric: ascent_rate, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: es}, below: 0.05}
  - {claim: V falls at 95% of steps under as, paper: Lyapunov Guidance, metric: ascent_rate, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: as}, below: 0.05}
  - {claim: V falls at 95% of steps under cs, paper: Lyapunov Guidance, metric: ascent_rate, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: cs}, below: 0.05}
  - {claim: V falls at 95% of steps under cs_strict, paper: Lyapunov Guidance, metric: ascent_rate, grid: [main, projections, other_tasks],
     where: {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}, treatment: {projection: cs_strict}, below: 0.05}
  - {claim: A population of particles is as faithful as resampling at four times the calls, paper: flowsteer, metric: w2, grid: particles,
     where: {dataset: [exact_2d, exact_64d]}, treatment: &pooled {guidance: smc, particles: 4, population: 1024}, control: &sixteen {guidance: resample, candidates: 16}, relative: true, below: 0.1}
  - {claim: A population of particles keeps the target's spread, paper: flowsteer, metric: spread, grid: particles,
     where: {dataset: [exact_2d, exact_64d]}, treatment: *pooled, above: 0.97}
  - {claim: Under a strong tilt particles beat resampling at four times the calls, paper: flowsteer, metric: mmd, grid: particles,
     where: {dataset: steep_64d}, treatment: *pooled, control: *sixteen, below: 0}

tiers:
  smoke:
    datasets: [eight_gaussians]
    guidance: [none, gradient, cov_a]
    projections: [none, es]
    seeds: [0, 1]
    network: {width: 32}
    train: {steps: 150, batch: 64, pairs: 128}
    helpers:
      correction: {train: {steps: 20}}
      log_partition: {train: {steps: 20}}
      potential: {train: {steps: 50}}
      joint: {train: {steps: 50}}
    sample: {count: 128, steps: 6}
    methods: {mc: {points: 128}, contrastive: {points: 128}}
    sweep: {delta: [0.4]}
    tuning: {count: 64, trials: 4}
    grids: {main: {projections: null}, projections: null, margin: null, stopping: null, steps: null}
    figures: {figure_3: null, figure_8: {grid: main}}
  desk:
    train: {steps: 4000}
    helpers:
      correction: {train: {steps: 1200}}
      log_partition: {train: {steps: 1000}}
      potential: {train: {steps: 1000}}
      joint: {train: {steps: 1000}}
    sample: {steps: 32, trail_times: 33}
    methods: {mc: {points: 1024, eps: 0.02}, contrastive: {points: 1024}, resample: {candidates: 8}, smc: {particles: 8}}
    tuning: {count: 2048, trials: 10}
    figures: {figure_8: {grid: main}}
    tables: {methods: {grid: [main, other_tasks, other_tasks_ot, exact]}}
    grids:
      main: {projections: null}
      projections: null
      margin: {datasets: &published [eight_gaussians, s_curve, moons], guidance: [none, gradient, cov_a, mc], sample: {count: 2048}}
      other_tasks: {guidance: *all, projections: null}
      other_tasks_ot: {datasets: [s_curve, moons], couplings: [global_ot], guidance: [none, cov_a, mc], projections: [none, es]}
      exact: {guidance: &with_exact [none, gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive, resample, exact], sample: {steps: 64}}
      stopping: {guidance: *all, sweep: {scale: [1], delta: [0.4]}}
      steps: {guidance: [none, gradient, cov_a, mc], sweep: {steps: [2, 4, 8, 16, 32], scale: [1], delta: [0.4]}}
      closed_form: {guidance: [none, gradient, cov_a, cov_g, mc, resample, exact], sample: {steps: 64}, tuning: {count: 1024}}
      particles: {datasets: &closed [exact_2d, exact_64d, steep_64d], sample: {steps: 64}, sweep: &budgets {candidates: [4, 16, 64], particles: [1, 4, 16]}}
      trained_particles: {sample: {steps: 64}}
      contraction: &contraction
        caption: "Lyapunov Guidance, Theorem 7: constant gradient guidance on a quadratic energy, with the closed-form field"
        datasets: [exact_2d]
        couplings: [independent]
        guidance: [none, gradient]
        projections: [none]
        options: {base: exact, initial: both}
        network: {octaves: 0}
        train: {steps: 1}
        sample: {count: 512, steps: 64, trail_samples: 512, trail_times: 17}
        methods: {gradient: {schedule: constant}}
        sweep: {scale: [1, 2, 4, 8]}
        metrics: [distance_left, contraction_rate, pair_rate, w2, spread]
        recommend: false
  paper:
    seeds: [0, 1, 2, 3, 4]
    network: {width: 128, activation: selu, frequencies: 0, octaves: 0}
    train: {steps: 20000, batch: 512, lr: 1.0e-4, decay: constant, warmup: 0, pairs: 10240}
    helpers:
      correction: {network: {width: 128, activation: selu, octaves: 0}, train: &paper_guide {steps: 20000, batch: 512, lr: 1.0e-4, decay: constant}}
      log_partition: {network: {width: 128, activation: selu, octaves: 0}, train: *paper_guide}
      potential: {train: &paper_potential {steps: 8000, lr: 1.0e-3, decay: constant}}
      joint: {network: {width: 128, activation: selu, octaves: 0}, train: *paper_potential}
    sample: {count: 8192, batch: 8192, steps: 100, trail_times: 51, block: seed}
    methods: {mc: {points: 10240, eps: 0.001}, contrastive: {points: 10240}, sim_mc: {draws: 100, std: 1}, resample: {candidates: 16}, smc: {particles: 16}}
    tuning: {count: 4096, trials: 24}
    figures: {figure_8: {grid: main}}
    compute: {call_seconds: 1.0e-5, score_seconds: 5.0e-4}
    grids:
      main: {projections: null}
      projections: null
      margin: {datasets: *published, guidance: *all, sample: {count: 8192}}
      other_tasks: {couplings: null, guidance: *all, projections: null}
      exact: {datasets: [exact_2d, exact_64d], couplings: null, guidance: *with_exact, projections: null, sample: {steps: 100}}
      stopping: {guidance: *all, sample: {count: 1024, trail_samples: 1024, trail_times: 21}, sweep: {scale: [1], delta: [0.4]}}
      steps: {guidance: *all, sample: {count: 4096}, sweep: {steps: [2, 4, 8, 16, 32, 64], scale: [1], delta: [0.4]}}
      closed_form: {guidance: [none, gradient, cov_a, cov_g, mc, sim_mc, resample, exact], sample: {count: 8192, steps: 100}}
      particles: {datasets: *closed, sample: {count: 8192, steps: 100}, sweep: *budgets}
      trained_particles: {datasets: *closed, sample: {steps: 100}}
      contraction: *contraction

definitions:
  eight_gaussians: {title: uniform to 8 Gaussians, task: eight_gaussians}
  s_curve: {title: circle to S-curve, task: s_curve}
  moons: {title: 8 Gaussians to moons, task: moons}
  exact_2d: {title: "Gaussian to mixture, quadratic energy", task: exact_2d}
  exact_64d: {title: the exact task in 64 dimensions, task: exact_64d, size: 50000}
  steep_64d: {title: "the exact task in 64 dimensions, under a strong tilt", task: exact_64d, energy: narrow_bowl, size: 50000}

targets:
  lyapunov_figure_1: [figures/toy_figure_1]
  lyapunov_figure_3: [figures/toy_figure_3]
  lyapunov_figure_6: [figures/toy_figure_6, figures/toy_figure_6_steps]
  lyapunov_figure_8: [figures/toy_figure_8]
