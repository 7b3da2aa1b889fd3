"""Running a fit: sampling, and the self-check of an approximation."""
