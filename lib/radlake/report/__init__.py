"""The study report and the page of mask overlays, made from plain tables and arrays."""
