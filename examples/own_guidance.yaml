# Sets examples/own_guidance.py against every baseline, each with the same tuning budget.
experiments:
  capped:
    like: toy
    datasets: [eight_gaussians]
    couplings: [independent]
    guidance: [none, gradient, cov_a, cov_g, mc, sim_mc, learned, ceg, contrastive, resample, "examples/own_guidance.py:Capped"]
    projections: [none, es]
    tune: {scale: [0.03, 0.1, 0.3, 1, 3]}
    grids: null # the plain cross, without toy's further grids
