"""Residual diagnostics: quantile residuals, influence, outliers and systematic patterns."""
