# A file given with --configfile is laid over this one. docs/config.md lists every key.
tier: quick # smoke, quick, desk or paper
results_dir: results
data_dir: data # where `flowsteer fetch` puts public data

# Without `run`, your own experiments run if you define any, and else all of the tier.
#
# run: [mine]
# experiments:
#   mine:
#     like: cells
#     dataset: {path: my.h5ad, label: cell_type, layer: counts}
#     couplings: [independent, global_ot]
#     seeds: [0, 1, 2]
#     train: {steps: 2000, lr: 1e-3}
