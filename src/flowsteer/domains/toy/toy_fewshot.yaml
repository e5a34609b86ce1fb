like: toy
title: Guidance from a few scored points
order: 40
datasets: [eight_gaussians, s_curve, moons]
couplings: [independent]
guidance: [none, learned]
sample: {count: 1024}
sweep: {pairs: [128, 256, 512, 1024], delta: [0.4]}
metrics: [w2, mode_error, mean_v, violation_rate, ascent_rate]
grids:
  main: {datasets: [eight_gaussians]}
  other_tasks: {datasets: [s_curve, moons], guidance: [none], projections: [none, es], sweep: {pairs: [512]}}
tables:
  pairs: {caption: "V is learned from the pairs. No guidance with es is explicit synthesis", grid: &staged [main, other_tasks], rows: [dataset, pairs, guidance], columns: projection, metrics: [w2]}
figures:
  pairs: {kind: lines, caption: "W2 against the number of scored points, with 95% intervals", x: pairs, y: w2, grid: main, rows: dataset, columns: guidance, lines: projection}
  figure_4: &samples
    kind: scatter
    caption: "Lyapunov Guidance, Figure 4: 512 scored points. Shading is the true V in the first column and the learned V elsewhere"
    grid: *staged
    where: {pairs: 512, projection: [none, es]}
    rows: dataset
    columns: [guidance, projection]
  figure_9: {<<: *samples, caption: "Lyapunov Guidance, Figure 9: 1024 scored points", where: {pairs: 1024, projection: [none, es]}}
  figure_10: {<<: *samples, caption: "Lyapunov Guidance, Figure 10: 256 scored points", where: {pairs: 256, projection: [none, es]}}
  figure_11: {<<: *samples, caption: "Lyapunov Guidance, Figure 11: 128 scored points", where: {pairs: 128, projection: [none, es]}}
# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: es improves learned guidance from few pairs, paper: Lyapunov Guidance, metric: w2, grid: *staged,
     where: {guidance: learned}, treatment: {projection: es}, control: {projection: none}, relative: true, below: 0}

tiers:
  smoke:
    datasets: [eight_gaussians]
    sample: {count: 128}
    sweep: {pairs: [128]}
  desk:
    sample: {count: 2048}
    helpers: {correction: {train: {steps: 600}}, potential: {train: {steps: 800}}, joint: {train: {steps: 800}}}
    grids: &whole
      main: {datasets: null}
      other_tasks: null
      joint:
        caption: "Lyapunov Guidance, section IV-C2: V and the controller of learned guidance, trained in turn (staged) and together (joint)"
        projections: [none, es]
        sweep: {pairs: [512], learning: [staged, joint]}
        recommend: false
    figures: &joint_figure
      joint: {<<: *samples, caption: "V and the controller from 512 scored points, trained in turn and together. Shading is the true V in the first column and the learned V elsewhere", grid: joint, where: {guidance: learned}, columns: [learning, projection]}
  paper:
    sample: {count: 8192}
    tune: {delta: auto}
    grids: *whole
    figures: *joint_figure

targets:
  lyapunov_figure_4: [figures/toy_fewshot_figure_4]
  lyapunov_figure_9: [figures/toy_fewshot_figure_9]
  lyapunov_figure_10: [figures/toy_fewshot_figure_10]
  lyapunov_figure_11: [figures/toy_fewshot_figure_11]
