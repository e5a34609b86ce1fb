"""`flowsteer doctor`: holds a machine's GPU to the CPU's results, and measures its paces. It needs no data."""
