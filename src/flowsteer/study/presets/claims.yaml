# The papers' empirical claims, declared before any result. See flowsteer.study.claims for the rule.
# An effect is treatment less control. A margin for "the same" is 10%, and one for "cheap" is 25%.
claims:
  - claim: es improves fidelity in 2D
    paper: lyapunov
    experiment: toy
    metric: w2
    grid: &paper_tasks [main, other_tasks]
    where: &paper_methods {guidance: [gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive]}
    treatment: {projection: es}
    control: &unprojected {projection: none}
    relative: true
    below: 0
  - {claim: cs improves fidelity in 2D, paper: lyapunov, experiment: toy, metric: w2, grid: *paper_tasks, where: *paper_methods,
     treatment: {projection: cs}, control: *unprojected, relative: true, below: 0}
  - {claim: es speeds up convergence in 2D, paper: lyapunov, experiment: toy, metric: w2_over_time, grid: stopping, where: *paper_methods,
     treatment: {projection: es}, control: *unprojected, relative: true, below: 0}
  - {claim: Projection costs little in 2D, paper: lyapunov, experiment: toy, metric: seconds, grid: *paper_tasks, where: *paper_methods,
     treatment: {projection: [es, cs]}, control: *unprojected, relative: true, below: 0.25}
  - {claim: V falls at 95% of steps under es, paper: lyapunov, experiment: toy, metric: ascent_rate, grid: *paper_tasks,
     where: *paper_methods, treatment: {projection: es}, below: 0.05}
  - {claim: V falls at 95% of steps under as, paper: lyapunov, experiment: toy, metric: ascent_rate, grid: *paper_tasks,
     where: *paper_methods, treatment: {projection: as}, below: 0.05}
  - {claim: V falls at 95% of steps under cs, paper: lyapunov, experiment: toy, metric: ascent_rate, grid: *paper_tasks,
     where: *paper_methods, treatment: {projection: cs}, below: 0.05}
  - {claim: V falls at 95% of steps under cs_strict, paper: lyapunov, experiment: toy, metric: ascent_rate, grid: *paper_tasks,
     where: *paper_methods, treatment: {projection: cs_strict}, below: 0.05}
  - {claim: Fidelity is insensitive to delta from 0.2 to 1, paper: lyapunov, experiment: toy_ablation, metric: w2, grid: main,
     where: {guidance: gradient, projection: [es, cs]}, treatment: {delta: 1.0}, control: {delta: 0.2}, relative: true, above: -0.1, below: 0.1}
  - {claim: Fidelity is insensitive to the initial distribution, paper: lyapunov, experiment: toy_ablation, metric: w2, grid: initial,
     where: {projection: es}, treatment: {initial: tilted}, control: {initial: source}, relative: true, above: -0.1, below: 0.1}
  - {claim: es improves learned guidance from few pairs, paper: lyapunov, experiment: toy_fewshot, metric: w2, where: {guidance: learned},
     treatment: {projection: es}, control: *unprojected, relative: true, below: 0}
  - {claim: es speeds up Energy Matching, paper: lyapunov, experiment: energy_matching, metric: steps_to_threshold,
     treatment: {projection: es}, control: *unprojected, relative: true, below: 0}
  - {claim: Projection improves inpainting, paper: lyapunov, experiment: inverse, metric: psnr,
     where: {task: inpainting, guidance: &inverse_methods [cov_a, cov_g, sim_a, pigdm, mc]}, grid: &inverse_grids [main, other_tasks],
     treatment: &recommended {projection: [es, cs]}, control: *unprojected, above: 0}
  - {claim: Projection improves deblurring, paper: lyapunov, experiment: inverse, metric: psnr, grid: *inverse_grids,
     where: {task: deblurring, guidance: *inverse_methods}, treatment: *recommended, control: *unprojected, above: 0}
  - {claim: Projection improves super-resolution, paper: lyapunov, experiment: inverse, metric: psnr, grid: *inverse_grids,
     where: {task: super_resolution, guidance: *inverse_methods}, treatment: *recommended, control: *unprojected, above: 0}
  - {claim: Projection costs little on images, paper: lyapunov, experiment: inverse, metric: seconds, grid: *inverse_grids,
     where: {guidance: *inverse_methods}, treatment: *recommended, control: *unprojected, relative: true, below: 0.25}
  - {claim: es improves planning, paper: lyapunov, experiment: locomotion, metric: score,
     where: {guidance: [cov_a, cov_g, sim_mc, mc, learned]}, treatment: {projection: es}, control: *unprojected, above: 0}

  - {claim: Global Transport is worse at w = 1 on the mixture, paper: transport, experiment: gmm40, metric: w2, grid: main,
     where: {guidance: none}, treatment: &global {coupling: global_ot}, control: &independent {coupling: independent}, relative: true, above: 0}
  - {claim: Global Transport is better under guidance on the mixture, paper: transport, experiment: gmm40, metric: w2, grid: main,
     where: &guided {guidance: cfg, w: [2, 3, 4]}, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport is better at each coupling's best w on the mixture, paper: transport, experiment: gmm40, metric: w2,
     grid: best_w, where: {guidance: cfg}, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport narrows the prediction gap, paper: transport, experiment: gmm40, metric: prediction_gap, grid: main,
     where: *guided, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport reduces the yo-yo, paper: transport, experiment: gmm40, metric: yoyo_depth, grid: main,
     where: *guided, treatment: *global, control: *independent, below: 0}
  - {claim: Global Transport helps cells at each coupling's best w, paper: transport, experiment: cells, metric: w2,
     grid: [best_w, best_w_dentategyrus, best_w_hlca],
     where: {guidance: cfg}, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport is worse at w = 1 on images, paper: transport, experiment: class_images, metric: &distance [fid, fd_dinov2, fd_classifier], grid: main,
     where: {guidance: none}, treatment: *global, control: *independent, relative: true, above: 0}
  - {claim: Global Transport is better under guidance on images, paper: transport, experiment: class_images, metric: *distance, grid: main,
     where: *guided, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport is better at each coupling's best w on images, paper: transport, experiment: class_images, metric: *distance,
     grid: best_w, where: {guidance: cfg}, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport helps text conditions under guidance, paper: transport, experiment: text_images, metric: *distance, grid: main,
     where: *guided, treatment: *global, control: *independent, relative: true, below: 0}
  - {claim: Global Transport helps flow maps, paper: transport, experiment: flow_maps, metric: *distance, grid: main,
     where: {teacher: same}, treatment: *global, control: *independent, relative: true, below: 0}
