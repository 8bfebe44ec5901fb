"""Model IV, the measurement-error model. docs/model-iv.md defines its notation."""
