# No site settings belong here: Snakemake lays this file over any --profile.
scheduler: greedy
# A failed job holds up only what needs it.
keep-going: true
# An artifact's name is the hash of what made it, so nothing else may rerun it.
rerun-triggers: mtime
# flowsteer holds its own lock, which a killed run releases, and jobs resume from their checkpoints.
nolock: true
rerun-incomplete: true
# An output is whole once it has its name. Snakemake would delete that of a job which was ended just as it finished.
keep-incomplete: true
drop-metadata: true
quiet: [rules, host]
