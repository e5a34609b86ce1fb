"""What Snakemake calls: config, plan, stages, statistics, tables, figures and claims."""
