"""Adaptation of classifiers on imbalanced, shifting streams."""
