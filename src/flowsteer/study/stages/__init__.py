"""The jobs that serve every domain: sampling, tuning, scoring, tables and figures."""
