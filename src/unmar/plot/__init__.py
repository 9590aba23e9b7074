"""Figures of results. Each draws on the matplotlib axes given, or on new ones, and returns them."""

from unmar.plot._charts import convergence, loadings, outlier_map, series, spectrum
from unmar.plot._images import flags, parts

__all__ = ["convergence", "flags", "loadings", "outlier_map", "parts", "series", "spectrum"]
