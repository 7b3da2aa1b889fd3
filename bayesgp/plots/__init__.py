"""Matplotlib figures. Each function returns a new pyplot figure."""
