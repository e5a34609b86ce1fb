# snakemake --profile profiles/slurm --config tier=paper
# Set the names and limits of your site here. What each job asks for comes from `compute` in the config.
default-resources:
  # slurm_account: my_project
  # slurm_partition: cpu # for jobs without a GPU; else the site's default
  # gpu_partition: gpu # for jobs with one; else slurm_partition
  # gpu_model: h100
  nodes: 1
# The most that one job may ask for. A longer job goes on from its checkpoint, in as many jobs as it takes.
resources:
  runtime: 1440 # minutes
  mem_mb: 480000
jobs: 100 # queued or running at once

# Where the site keeps no accounts, so that `sacct` fails:
# slurm-status-command: squeue

executor: slurm
local-cores: 2 # tables and figures are made where Snakemake runs
retries: 3
keep-going: true
latency-wait: 60
slurm-pass-command-as-script: true
