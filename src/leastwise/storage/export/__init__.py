"""Translations of a prediction's graph, for engines that do not run Python."""
