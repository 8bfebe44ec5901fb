// Model V: Model IV for each home's year, and Student's t for its bills given the year's total.
// It builds each home's covariance in full, as docs/model-v.md writes it, and shares no algebra with the
// built-in sampler, which it serves to check. It is slow beyond a few hundred homes.
functions {
  #include model_iv_functions.stanfunctions

  /* Each knot's weight in the curve at `offset_f` °F from the prior mean, or in one of its derivatives. */
  vector compute_knot_weights(real offset_f, data real max_offset, data matrix polynomials) {
    real scaled_offset = fmax(-1, fmin(1, offset_f / max_offset));
    row_vector[rows(polynomials)] powers = ones_row_vector(rows(polynomials));
    for (p in 2 : rows(polynomials)) {
      powers[p] = powers[p - 1] * scaled_offset;
    }
    return (powers * polynomials)';
  }

  /* The Student's t log density of the projection of `residual` that is orthogonal to `level`. */
  real compute_projected_log_density(vector residual, matrix covariance, data vector level,
                                     data real degrees_of_freedom) {
    matrix[rows(residual), rows(residual)] cholesky = cholesky_decompose(covariance);
    vector[rows(residual)] whitened_residual = mdivide_left_tri_low(cholesky, residual);
    vector[rows(residual)] whitened_level = mdivide_left_tri_low(cholesky, level);
    real distance = dot_self(whitened_residual)
                    - square(dot_product(whitened_residual, whitened_level)) / dot_self(whitened_level);
    return -sum(log(diagonal(cholesky))) - 0.5 * log(dot_self(whitened_level))
           - 0.5 * (degrees_of_freedom + rows(residual) - 1) * log1p(distance / (degrees_of_freedom - 2));
  }
}
data {
  #include model_iv_data.stanfunctions

  int<lower=1> B; // rows: each home's bills, then the within-month contrasts of its daily reads
  int<lower=1> L; // knots
  int<lower=1> M; // minor load shapes
  int<lower=0, upper=1> has_daily_reads;
  array[N] int<lower=0> bill_count, contrast_count;
  vector<lower=0, upper=1>[N] likelihood_weight; // the exponent of the likelihood of a home's bills
  vector[B] observed; // a bill's share of the home's year, or a contrast over its standard error
  vector<lower=0>[B] noise_scale;
  array[B] int<lower=0, upper=1> is_consecutive; // 1 if the noise is correlated with the previous bill's
  matrix[B, 4] minor_basis; // base load, temperature anomaly, daylight and summer basis functions
  array[2] matrix[B, L] weather_basis; // heating and cooling basis functions
  array[3] matrix[L, L] knot_polynomials; // for a curve and its first two derivatives
  real<lower=0> max_offset;

  array[2] matrix[N, K] fixed_weight; // of each end use on the heating and cooling curves
  array[2] matrix[N, K] deviation_weight; // the same, for a home's random effect
  array[N] vector[2] climate; // heating and cooling demand of the climate
  array[N] vector[2] exposure; // the same, reduced where the home reports that end use
  vector[K] is_summer; // 1 for a summer use
  vector[K] is_learned; // 1 for an end use whose shape is learned
  matrix[K, M] has_minor_shape; // 1 where an end use has that minor shape
  real<lower=2> degrees_of_freedom;
  real<lower=0> min_noise, min_variance, min_share;

  // Prior means and sds: on the log scale for sds, and on the logit scale for shares and the autocorrelation.
  vector[2] balance_point_mean, balance_spread_mean, rounding_mean, unreported_mean, shape_spread_mean;
  vector[2] overlap_mean;
  vector<lower=0>[2] balance_point_sd, balance_spread_sd, rounding_sd, unreported_sd, shape_spread_sd, overlap_sd;
  vector[M] warmth_mean, darkness_mean;
  vector<lower=0>[M] warmth_sd, darkness_sd;
  vector[1] warmth_spread_mean, summer_share_mean, bill_noise_mean, persistence_mean;
  vector<lower=0>[1] warmth_spread_sd, summer_share_sd, bill_noise_sd, persistence_sd;
  vector[1] daily_response_mean, daily_noise_mean;
  vector<lower=0>[1] daily_response_sd, daily_noise_sd;
}
transformed data {
  #include model_iv_features.stanfunctions
}
parameters {
  #include model_iv_parameters.stanfunctions

  vector[2] balance_point_raw, balance_spread_raw, rounding_raw, unreported_raw, shape_spread_raw, overlap_raw;
  vector[M] warmth_raw, darkness_raw;
  vector[1] warmth_spread_raw, summer_share_raw, bill_noise_raw, persistence_raw;
  vector[has_daily_reads] daily_response_raw, daily_noise_raw;
}
transformed parameters {
  #include model_iv_transform.stanfunctions

  vector[2] balance_point = balance_point_mean + balance_point_sd .* balance_point_raw;
  vector[2] balance_spread = exp(balance_spread_mean + balance_spread_sd .* balance_spread_raw);
  vector[2] rounding = rounding_mean + rounding_sd .* rounding_raw;
  vector[2] unreported = inv_logit(unreported_mean + unreported_sd .* unreported_raw);
  vector[2] shape_spread = exp(shape_spread_mean + shape_spread_sd .* shape_spread_raw);
  vector[2] overlap = overlap_mean + overlap_sd .* overlap_raw; // only the homes' splits read it
  vector[1] summer_share = inv_logit(summer_share_mean + summer_share_sd .* summer_share_raw);
  vector[M] warmth = warmth_mean + warmth_sd .* warmth_raw;
  vector[1] warmth_spread = exp(warmth_spread_mean + warmth_spread_sd .* warmth_spread_raw);
  vector[M] darkness = darkness_mean + darkness_sd .* darkness_raw;
  vector[1] bill_noise = exp(bill_noise_mean + bill_noise_sd .* bill_noise_raw);
  vector[1] persistence = inv_logit(persistence_mean + persistence_sd .* persistence_raw);
  vector[has_daily_reads] daily_response = exp(daily_response_mean[1] + daily_response_sd[1] * daily_response_raw);
  vector[has_daily_reads] daily_noise = exp(daily_noise_mean[1] + daily_noise_sd[1] * daily_noise_raw);
}
model {
  #include model_iv_density.stanfunctions
  #include sales_density.stanfunctions

  target += -0.5 * (dot_self(balance_point_raw) + dot_self(balance_spread_raw) + dot_self(rounding_raw)
                    + dot_self(unreported_raw) + dot_self(shape_spread_raw) + dot_self(warmth_raw)
                    + dot_self(darkness_raw) + dot_self(summer_share_raw) + dot_self(overlap_raw)
                    + dot_self(warmth_spread_raw) + dot_self(bill_noise_raw) + dot_self(persistence_raw)
                    + dot_self(daily_response_raw) + dot_self(daily_noise_raw));

  matrix[B, 2] load_shapes, shape_derivatives;
  for (mode in 1 : 2) {
    real offset_f = balance_point[mode] - balance_point_mean[mode];
    array[3] vector[L] knot_weights;
    for (order in 1 : 3) {
      knot_weights[order] = compute_knot_weights(offset_f, max_offset, knot_polynomials[order]);
    }
    load_shapes[ : , mode] = weather_basis[mode] * (knot_weights[1] + rounding[mode] / 2 * knot_weights[3]);
    shape_derivatives[ : , mode] = weather_basis[mode] * knot_weights[2];
  }
  matrix[K, 3] minor_weight = append_col(has_minor_shape * append_col(warmth, darkness), summer_share[1] * is_summer);
  matrix[N, K] calibrated = diag_post_multiply(relative_estimate, mean_estimate .* beta .* reliability)
                            + diag_post_multiply(is_owner, mean_estimate .* beta .* (1 - reliability));
  real bill_sd = hypot(bill_noise[1], min_noise);

  int last = 0;
  for (i in 1 : N) {
    int row_count = bill_count[i] + contrast_count[i];
    int first = last + 1;
    last += row_count;
    if (likelihood_weight[i] == 0) {
      continue;
    }
    // The home's shares of heating and cooling, and the log of its total, are jointly normal.
    real total = sum(calibrated[i]);
    vector[K] end_use_share = calibrated[i]' / total;
    vector[K] variances = square(spread .* end_use_share);
    matrix[2, K] weights = append_row(fixed_weight[1][i], fixed_weight[2][i]);
    vector[2] seasonal = weights * end_use_share + unreported .* exposure[i] * dot_product(is_learned, end_use_share);
    matrix[2, K] effects = append_row(deviation_weight[1][i], deviation_weight[2][i]) - rep_matrix(seasonal, K);
    vector[2] total_covariance = effects * variances;
    real total_variance = sum(variances) + square(home_spread[1]);
    real relative_residual = 2 * (bill[i] - total) / (bill[i] + total);
    vector[2] share_mean = seasonal + total_covariance * (relative_residual / total_variance - 0.5);
    matrix[2, 2] share_covariance = add_diag(diag_post_multiply(effects, variances) * effects'
                                             - total_covariance * total_covariance' / total_variance,
                                             square(shape_spread .* climate[i]) + min_variance);

    vector[row_count] noise_sd = bill_sd * noise_scale[first : last];
    vector[row_count] response = observed[first : last];
    for (b in (bill_count[i] + 1) : row_count) {
      noise_sd[b] = daily_noise[1];
      response[b] /= daily_response[1];
      target += -likelihood_weight[i] * log(daily_response[1]);
    }
    matrix[row_count, row_count] correlation = identity_matrix(row_count);
    for (b in 2 : row_count) {
      if (is_consecutive[first + b - 1]) {
        correlation[b, 1 : b - 1] = persistence[1] * correlation[b - 1, 1 : b - 1];
        correlation[1 : b - 1, b] = correlation[b, 1 : b - 1]';
      }
    }
    matrix[row_count, row_count] covariance =
      quad_form_diag(correlation, noise_sd)
      + load_shapes[first : last] * share_covariance * load_shapes[first : last]'
      + square(warmth_spread[1]) * tcrossprod(minor_basis[first : last, 2 : 2])
      + tcrossprod(diag_post_multiply(shape_derivatives[first : last], balance_spread .* hypot(seasonal, min_share)));
    vector[row_count] expected = load_shapes[first : last] * share_mean
                                       + minor_basis[first : last, 2 : 4] * (minor_weight' * end_use_share);
    target += likelihood_weight[i]
              * compute_projected_log_density(response - expected,
                                             symmetrize_from_lower_tri(covariance),
                                             minor_basis[first : last, 1], degrees_of_freedom);
  }
}
