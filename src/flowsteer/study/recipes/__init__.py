"""Which artifacts each domain needs for a row. Recipes import no torch, since every Snakemake start reads them."""
