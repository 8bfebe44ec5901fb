"""Model comparison and parameter selection: cross-validation, likelihood ratios and profile likelihoods."""
