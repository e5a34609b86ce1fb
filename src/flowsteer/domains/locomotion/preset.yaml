title: Planning from offline locomotion data
order: 110
domain: locomotion
datasets: [hopper_generated]
couplings: [independent, global_ot]
guidance: [none, cov_a, cov_g, sim_mc, mc, learned, resample]
projections: [none, es, as, cs, cs_strict]
seeds: [0, 1, 2]
network: {kind: residual_mlp, width: 96, depth: 2, embedding: 16, time_scale: 10}
train: {steps: 1500, batch: 128, lr: 6.0e-3, decay: cosine, warmup: 50, pairs: 256}
helpers:
  value:
    network: {kind: perceptron, width: 64, depth: 2}
    train: {steps: 800, batch: 256, lr: 5.0e-3, decay: cosine, weight_decay: 0.1}
  floor:
    network: {kind: perceptron, width: 64, depth: 2}
    train: {steps: 500, batch: 256, lr: 8.0e-3, decay: cosine}
  correction:
    network: {kind: correction, width: 64, depth: 2}
    train: {steps: 600, batch: 128, lr: 4.0e-3, decay: cosine}
# On an OT flow, mc does not guide a plan in the form that is meant for that coupling.
options: {horizon: 4, episode_steps: 200, mc_form: independent}
sample: {count: 4, steps: 3, batch: 100, trail_samples: 0, trail_times: 2}
# Under OT, mc's kernel has to be about (1.5 D)^(1/4) wide in D dimensions, or one plan takes all the weight.
methods:
  sim_mc: {draws: 32}
  mc: {points: 16, width: 3}
  resample: {candidates: 4}
tuning: {count: 4, trials: 5}
metrics: [score, plan_value, mean_v, episode_length, decision_ms, network_calls, violation_rate, limited_rate, ascent_rate]

grids:
  main:
    couplings: [independent]
    guidance: &paper_methods [cov_a, cov_g, sim_mc, mc, learned]
    projections: [none, es]
  transport:
    caption: Planning with the OT flow
    couplings: [global_ot]
    guidance: [cov_a, mc]
    projections: [none, es]
  projections:
    caption: Every projection
    couplings: [independent]
    guidance: [cov_a]
  selection:
    caption: The projection alone, and resampling
    couplings: [independent]
    guidance: [none, resample]
    projections: [none, es]

tables:
  table_3:
    caption: "Lyapunov Guidance, Table III's layout. Episodes, the data's too, are cut at episode_steps of the standard 1,000"
    grid: [main, transport]
    rows: [projection, dataset, episode_steps]
    columns: [coupling, guidance]
    metrics: [score]
figures:
  cost:
    kind: cost
    caption: "Score against the time of a decision; each point is a row's mean over seeds"
    grid: [main, transport]
    x: decision_ms
    y: score
    rows: dataset
    columns: coupling
    lines: [guidance, projection]

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: es improves planning, paper: Lyapunov Guidance, metric: score,
     where: {guidance: [cov_a, cov_g, sim_mc, mc, learned]}, treatment: {projection: es}, control: {projection: none}, above: 0}

tiers:
  smoke:
    datasets: [hopper_generated_tiny]
    guidance: [none, cov_a, mc, learned]
    projections: [none, es]
    seeds: [0]
    train: {steps: 250, warmup: 10}
    helpers: {value: {train: {steps: 150}}, floor: {train: {steps: 100}}, correction: {train: {steps: 60}}}
    options: {episode_steps: 30, mc_form: coupling}
    sample: {count: 3}
    methods: {cov_a: {scale: 1}, mc: {scale: 2}, learned: {scale: 2}}
    tuning: {count: 3, trials: 4}
    grids: {transport: {guidance: [mc], projections: [none]}, projections: null}
    figures: {cost: null}
  desk:
    datasets: [halfcheetah_generated, hopper_generated, walker2d_generated]
    train: {steps: 2200}
    options: {episode_steps: 300}
    sample: {count: 8}
    tuning: {count: 6, trials: 6}
    grids:
      transport: {datasets: [halfcheetah_generated], guidance: *paper_methods}
      projections: {datasets: [halfcheetah_generated]}
      selection: {datasets: [halfcheetah_generated]}
      whole_episodes:
        caption: Episodes of the full 1,000 steps
        couplings: [independent]
        guidance: [cov_a]
        projections: [none]
        options: {episode_steps: 1000}
        sample: {count: 12}
      mc_form: &mc_form
        caption: "mc on the OT flow, in the form that is meant for OT pairs. The other tables have the form of the reference code"
        datasets: [halfcheetah_generated]
        couplings: [global_ot]
        guidance: [mc]
        projections: [none]
        options: {mc_form: coupling}
    tables: {table_3: {across: dataset}}
    figures: {cost: {rows: coupling, columns: dataset}}
  paper:
    datasets:
      [halfcheetah-medium-expert-v2, hopper-medium-expert-v2, walker2d-medium-expert-v2,
       halfcheetah-medium-v2, hopper-medium-v2, walker2d-medium-v2,
       halfcheetah-medium-replay-v2, hopper-medium-replay-v2, walker2d-medium-replay-v2]
    seeds: [0, 1, 2, 3, 4]
    network: {kind: trajectory_transformer, width: 256, depth: 8, heads: 8}
    train: {steps: 1000000, batch: 32, lr: 2.0e-4, warmup: 0, ema: 0.995, pairs: 1024}
    helpers:
      value:
        network: {kind: value_transformer, width: 256, depth: 4, heads: 4, feedforward: 2048, dropout: 0.1}
        train: {steps: 10000, batch: 64, lr: 2.0e-4, decay: constant, weight_decay: 0}
      floor: {network: {width: 256, depth: 3}, train: {steps: 10000, lr: 1.0e-3}}
      correction: {network: {width: 512, depth: 3}, train: {steps: 20000, batch: 1024, lr: 1.0e-4, decay: constant}}
    options: {horizon: 20, episode_steps: 1000}
    sample: {count: 20, steps: 10}
    methods: {sim_mc: {draws: 100}, mc: {points: 64, width: 5}, resample: {candidates: 8}}
    tuning: {count: 10, trials: 8}
    # A sample is an episode, so a call's seconds are those of 1,000 decisions, shared among 20 episodes.
    compute: {gpus: 1, threads: 4, memory_gb: 16, data_seconds: 60, step_seconds: 0.012, call_seconds: 0.5, sample_bytes: 24000,
              data_bytes: 210000000, model_bytes: 25000000}
    grids:
      main: {couplings: null}
      transport: null
      projections: {couplings: null, guidance: *paper_methods}
      selection: {couplings: null, projections: null}
      mc_form: {<<: *mc_form, datasets: null, projections: [none, es]}
    tables:
      table_3:
        caption: "Lyapunov Guidance, Table III. An episode ends when the robot falls, so scores are not comparable with the published ones"
        grid: main
        rows: [projection, dataset]
        choices: false
        across: dataset
    figures: {cost: {grid: main}}

definitions:
  halfcheetah_generated: {title: generated in HalfCheetah-v4 by four linear policies, robot: halfcheetah, generate: {transitions: 60000}}
  hopper_generated: {title: generated in Hopper-v4 by four linear policies, robot: hopper, generate: {transitions: 40000}}
  walker2d_generated: {title: generated in Walker2d-v4 by four linear policies, robot: walker2d, generate: {transitions: 40000, noise: 0.05}}
  hopper_generated_tiny: {title: "generated in Hopper-v4 by four linear policies, 60 steps an episode", robot: hopper, generate: {transitions: 2400, max_steps: 60}}
  halfcheetah-medium-expert-v2: {title: D4RL, robot: halfcheetah, public: halfcheetah-medium-expert-v2}
  hopper-medium-expert-v2: {title: D4RL, robot: hopper, public: hopper-medium-expert-v2}
  walker2d-medium-expert-v2: {title: D4RL, robot: walker2d, public: walker2d-medium-expert-v2}
  halfcheetah-medium-v2: {title: D4RL, robot: halfcheetah, public: halfcheetah-medium-v2}
  hopper-medium-v2: {title: D4RL, robot: hopper, public: hopper-medium-v2}
  walker2d-medium-v2: {title: D4RL, robot: walker2d, public: walker2d-medium-v2}
  halfcheetah-medium-replay-v2: {title: D4RL, robot: halfcheetah, public: halfcheetah-medium-replay-v2}
  hopper-medium-replay-v2: {title: D4RL, robot: hopper, public: hopper-medium-replay-v2}
  walker2d-medium-replay-v2: {title: D4RL, robot: walker2d, public: walker2d-medium-replay-v2}

# D4RL: Fu et al., arXiv 2004.07219, CC BY 4.0. The sizes are loose, and catch a file of another quality.
public:
  halfcheetah-medium-expert-v2:
    files:
      path:
        name: d4rl/halfcheetah_medium_expert-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/halfcheetah_medium_expert-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/halfcheetah_medium_expert-v2.hdf5"
    expect: &medium_expert {summary.json: {transitions: [1500000, 2500000]}}
  hopper-medium-expert-v2:
    files:
      path:
        name: d4rl/hopper_medium_expert-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/hopper_medium_expert-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/hopper_medium_expert-v2.hdf5"
    expect: *medium_expert
  walker2d-medium-expert-v2:
    files:
      path:
        name: d4rl/walker2d_medium_expert-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/walker2d_medium_expert-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/walker2d_medium_expert-v2.hdf5"
    expect: *medium_expert
  halfcheetah-medium-v2:
    files:
      path:
        name: d4rl/halfcheetah_medium-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/halfcheetah_medium-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/halfcheetah_medium-v2.hdf5"
    expect: &medium {summary.json: {transitions: [750000, 1250000]}}
  hopper-medium-v2:
    files:
      path:
        name: d4rl/hopper_medium-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/hopper_medium-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/hopper_medium-v2.hdf5"
    expect: *medium
  walker2d-medium-v2:
    files:
      path:
        name: d4rl/walker2d_medium-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/walker2d_medium-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/walker2d_medium-v2.hdf5"
    expect: *medium
  halfcheetah-medium-replay-v2:
    files:
      path:
        name: d4rl/halfcheetah_medium_replay-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/halfcheetah_medium_replay-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/halfcheetah_medium_replay-v2.hdf5"
    expect: &medium_replay {summary.json: {transitions: [50000, 700000]}}
  hopper-medium-replay-v2:
    files:
      path:
        name: d4rl/hopper_medium_replay-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/hopper_medium_replay-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/hopper_medium_replay-v2.hdf5"
    expect: *medium_replay
  walker2d-medium-replay-v2:
    files:
      path:
        name: d4rl/walker2d_medium_replay-v2.hdf5
        url: "http://rail.eecs.berkeley.edu/datasets/offline_rl/gym_mujoco_v2/walker2d_medium_replay-v2.hdf5"
        mirror: "https://huggingface.co/datasets/imone/D4RL/resolve/main/walker2d_medium_replay-v2.hdf5"
    expect: *medium_replay

targets:
  lyapunov_table_3: [tables/locomotion_table_3]
