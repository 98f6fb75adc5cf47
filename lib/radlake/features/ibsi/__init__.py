"""What only the IBSI standard has: its settings, its image processing and the kernels of its own families."""
