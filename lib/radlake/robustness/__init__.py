"""How well features survive another contour or another scan: repeats, and their intraclass correlations."""
