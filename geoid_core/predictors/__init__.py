"""Single-view material predictors."""
