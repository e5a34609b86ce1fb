# What the report says of a term, by its kind and its name in a config. Titles come from the pieces themselves.
word:
  coupling: How noise is paired with data while the flow trains.
  guidance: A change to the flow's velocity while sampling, which steers samples towards a condition or a low energy.
  projection: A correction after the guidance, which changes the velocity just enough that V falls.
  V: The energy of a sample above its lowest value. It is 0 where a sample fully meets the goal.
  seeds: Repeats of the whole training and sampling from other random numbers. Intervals are taken over them, and over the test set.
  tuned: Chosen by a search on validation data. The numbers shown come from other data.
  IQM: The interquartile mean, which is the mean of the middle half of all runs.
  diverged: The samples ran off to very large values, or to none that is finite.
coupling:
  independent: Noise and data are paired as they are drawn. This is plain flow matching.
  global_ot: Each batch of noise and data is paired by optimal transport, whatever the conditions.
  class_ot: Each batch is paired by optimal transport (OT), among data of the same or a similar condition.
  entropic_ot: Each batch is paired at random by a smoothed optimal transport (OT) plan.
  semidiscrete_ot: Fresh noise chooses its partner from the whole training set, by optimal transport (OT).
  unstated: The model was given, and does not say how its training paired noise with data.
guidance:
  none: Plain sampling from the flow.
  gradient: Pushes each sample down the energy's gradient at its present, noisy position.
  cov_a: Pushes each sample down the energy's gradient at its predicted end point.
  cov_g: Takes the energy's gradient at the predicted end point back through the network, at a backward call a step.
  mc: Estimates the guided velocity from stored data points, each weighted by its energy.
  sim_mc: Tries random points round the predicted end point, and moves towards those of low energy.
  learned: A second network, trained beforehand, predicts the correction to the velocity.
  ceg: A second network learns the energy of noisy samples, and its gradient guides them.
  contrastive: Monte Carlo guidance towards a wrong energy on purpose, to see what a projection can repair.
  sim_a: Moves the predicted image towards agreement with the measurement, by the operator's pseudo-inverse.
  pigdm: Takes the pseudo-inverse correction back through the network, at a backward call a step.
  resample: Draws several finished samples, and keeps one with a chance that favours low energy.
  exact: The closed-form velocity to the target. It shows the best that any guidance could do.
  smc: Moves several candidates for each sample together, and replaces those of high energy on the way.
  pnp_flow: Alternates a step towards the measurement with denoising by the flow.
  flower: At each step, fits the predicted image to the measurement and noises it again.
  cfg: Extrapolates from the unconditional velocity past the conditional one, by the weight w. It is also called CFG.
  cfg_interval: Classifier-free guidance (CFG) during only a part of the time from noise to data.
  cfg_zero_star: Classifier-free guidance with a rescaled unconditional velocity, which stands still at the start.
  apg: Adaptive projected guidance, which damps the part of classifier-free guidance that inflates a sample.
  autoguidance: Extrapolates away from a weaker model, in place of the unconditional one.
projection:
  none: The guided velocity is used as it is.
  es: Takes the nearest velocity under which V falls at least at the rate delta.
  as: Takes the nearest velocity under which V does not rise.
  cs: Corrects each coordinate by itself. It does not guarantee that V falls.
  cs_strict: Makes each coordinate do its share of lowering V at the rate delta.
baseline:
  reference: Real samples scored against other real samples. A perfect model would score about this.
  gaussian: A Gaussian fitted to the training data under each condition. A flow should do better.
  shuffled: Real samples under shuffled conditions, which shows the cost of ignoring the condition.
  poisson: Poisson counts at each type's mean expression, so cells of a type differ by sampling noise alone.
  scvi: The variational autoencoder scVI, from scvi-tools with its defaults. Cells of each type are drawn from its prior.
  degraded: The damaged input itself, with no restoration.
  data: The episodes of the training data themselves.
setting:
  w: The weight of classifier-free guidance. At 1 the sampling is plainly conditional.
  scale: The strength of the guidance. At 0 it is off.
  delta: The rate at which a projection makes V fall.
  steps: The number of the solver's steps from noise to data.
  source: The noise that sampling starts from. A matched source is fitted to the noise that each condition trained on.
  particles: The number of candidates that are moved together for each sample.
  population: The number of samples that pool their particles.
  averaged: The number of draws that are averaged for each sample. Each one costs network calls.
  tau: The time at which Energy Matching turns from transport to Langevin sampling.
  pairs: The number of scored points from which V is learned.
  margin: The least fall of V in unit time that the asymptotic projection demands.
  floor: From where V is measured. A local floor is the nearby minimum of the energy, in place of the lowest one.
  initial: Where sampling starts. That is the source, the source weighted by exp(-energy), or both side by side.
  learning: Whether V and the guidance network are trained in turn (staged) or together (joint).
  weight: How much condition-aware OT charges for pairing across conditions. At 0 it is Global Transport.
  dispersion_fit: Whether each gene's noise is refitted after training (moments), or left as CFGen leaves it (learned).
  ot_batch: The number of points that optimal transport pairs at once.
metric:
  w2: The 2-Wasserstein distance to real samples. It also rewards shrunken samples, so read it beside the spread.
  w2_over_time: The 2-Wasserstein distance to the target, averaged along the path.
  mmd: An unbiased estimate of the squared maximum mean discrepancy from real samples. It scatters round 0 for a perfect model.
  cfgen_mmd: The maximum mean discrepancy as the CFGen paper computes it, which is biased upwards.
  spread: The samples' radius over that of real samples. Below 1 they have shrunk.
  mode_error: The share of the samples that would have to move to give each mode its true mass.
  mean_v: The mean energy of the samples above its lowest value. A low one need not be faithful to the target.
  mean_energy: The mean of your energy over the samples. A low one need not be faithful to the data.
  energy_gap: How far the samples' mean energy lies from that of real data weighted by exp(-energy).
  accuracy: The share of samples that are judged to have the class asked for.
  near_mode: The share of samples within three widths of a mode.
  adherence: The correlation between the condition asked for and that of the nearest training rows.
  classifier_auc: How well a classifier tells generated rows from real ones. At 0.5 it cannot.
  forest_auc: How well a random forest tells generated cells from real ones, on up to 2,000 variable genes. At 0.5 it cannot.
  dispersion: How much the 50 most expressed genes vary within a type, over how much they do in real cells.
  detected: The number of genes with a count in a cell, over that in real cells. Below 1 there are too many zeros.
  correlations: How well the correlations between genes within a type agree with those in real cells.
  marker_contrast: How far each type's marker genes stand out from the other cells, over how far they do in real cells.
  memorised: The share of samples that are far nearer to one training point than to the next.
  nearest_ratio: The distance to the nearest training point, over that among training points. Copies give 0.
  network_calls: The network calls that one sample takes. Backward passes are named apart.
  backward_calls: The backward passes through a network that one sample takes.
  seconds: The time to draw all of a row's samples.
  violation_rate: The share of steps at which the velocity does not lower V at the projection's rate.
  limited_rate: The share of steps at which the speed limit lowered the projection's rate.
  ascent_rate: The share of steps over which V rose.
  runaways: The number of samples that ran off to very large values, or to none that is finite.
  effective_size: The fewest candidates that effectively carried a sample's weight at any step. Near 1 there were too few.
  distinct_ancestors: The share of a sample's first candidates that still have a descendant at the end.
  psnr: The peak signal-to-noise ratio against the original image, in decibels.
  ssim: The structural similarity to the original image. A copy gives 1.
  lpips: A learned perceptual distance to the original image.
  fid: The Fréchet distance between generated and real images, in the features of Inception.
  kid: An unbiased kernel distance between generated and real images, in the features of Inception.
  fd_dinov2: The Fréchet distance between generated and real images, in the features of DINOv2.
  kd_dinov2: An unbiased kernel distance between generated and real images, in the features of DINOv2.
  fd_classifier: The Fréchet distance between generated and real images, in a classifier's features. It is not FID.
  kd_classifier: An unbiased kernel distance between generated and real images, in a classifier's features.
  precision: &precision The share of generated images that lie among real ones.
  precision_dinov2: *precision
  precision_classifier: *precision
  recall: &recall The share of real images that lie among generated ones.
  recall_dinov2: *recall
  recall_classifier: *recall
  caption_accuracy: How often a sample has what its caption says.
  held_out_accuracy: How often a sample has what its caption says, for captions that training never saw.
  prediction_gap: The mean squared difference between the conditional and the unconditional velocity, along sampled paths.
  prediction_gap_norm: The mean distance between the conditional and the unconditional velocity, along sampled paths.
  training_gap: The mean squared difference between the conditional and the unconditional velocity, along training paths.
  yoyo_depth: How far the samples' mean norm dips on the way, below that of both ends.
  overshoot: The share by which the samples' mean norm ends above that of real data.
  straightness: The distance from a path's start to its end, over its length. A straight path gives 1.
  source_mismatch: How far the noise that a condition trains on lies from the noise that it is sampled from.
  transport_cost: The mean squared distance between the noise and the data of a pair.
  chi_squared: How unequally the semi-discrete coupling uses the training points. Equal use gives 0.
  training_seconds: The time that the flow took to train.
  batch_wait_share: The share of training time spent waiting for the coupling.
  score: The return of an episode, on a scale from 0 for a random policy to 100 for an expert.
  plan_value: The return that the value model expects of the plans.
  episode_length: The number of steps until an episode ended.
  decision_ms: The milliseconds that planning one action takes.
  reached: The share of runs whose W2 fell to the threshold.
  steps_to_threshold: The steps until W2 first falls to the threshold. A run that never gets there counts all its steps.
  steps_to_converge: The steps until W2 to the run's own final samples falls to the threshold. Those need not be faithful.
  distance_left: The W2 between two populations at the end of sampling, over that at the start.
  contraction_rate: The greatest rate r at which W2 between two populations stays below exp(-r t) times its first value.
  pair_rate: The least rate at which any two points of two populations drew together. Below 0, some moved apart.
  seconds_to_threshold: The time until W2 first falls to the threshold.
