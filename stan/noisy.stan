// Model IV, the measurement-error model of docs/model-iv.md. Model V includes the same files.
// The results use released parameter names: `spread` is a coefficient of variation, `company` a confounding
// effect, `widening` the prior scale inflation and `odd_share` the outlier probability.
functions {
  #include model_iv_functions.stanfunctions
}
data {
  #include model_iv_data.stanfunctions
}
transformed data {
  #include model_iv_features.stanfunctions
}
parameters {
  #include model_iv_parameters.stanfunctions

  vector[2 * has_sales] unreported_raw;
  vector[has_sales] summer_share_raw;
  vector[minor_shape_count * has_sales] warmth_raw, darkness_raw;
}
transformed parameters {
  #include model_iv_transform.stanfunctions

  vector[2 * has_sales] unreported;
  vector[has_sales] summer_share;
  vector[minor_shape_count * has_sales] warmth, darkness;
  if (has_sales) {
    vector[rows(shape_mean)] raw = append_row(append_row(unreported_raw, summer_share_raw),
                                              append_row(warmth_raw, darkness_raw));
    vector[rows(shape_mean)] unconstrained = shape_mean + shape_sd .* raw;
    unreported = inv_logit(unconstrained[1 : 2]);
    summer_share = inv_logit(unconstrained[3 : 3]);
    warmth = segment(unconstrained, 4, minor_shape_count);
    darkness = tail(unconstrained, minor_shape_count);
    log_prior -= 0.5 * dot_self(raw);
  }
}
model {
  #include model_iv_density.stanfunctions
  #include sales_density.stanfunctions
}
