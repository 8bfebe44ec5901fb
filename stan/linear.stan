/*
 * Models I, II and III: bill ~ normal(alpha[cell] + x * beta, sigma[cell]).
 *
 * With r = bill - x * beta_mean, a home's residual is r + x * (beta_mean - beta) - alpha, so the
 * homes enter only through each cell's sums and sums of products. Energy is in units of the mean bill.
 */
functions {
  #include shared.stanfunctions
}
data {
  int<lower=1> K; // end uses
  int<lower=1> C; // cells
  int<lower=0, upper=1> pooled; // Model I: one cell, a gamma prior on sigma, beta of any sign
  int<lower=0, upper=1> intercepts; // Model III

  vector<lower=0>[C] home_count;
  vector<lower=0>[C] variance_floor; // see compute_cell_variance
  int<lower=1> P; // pairs of end uses
  array[P] int<lower=1, upper=K> first_end_use;
  array[P] int<lower=1, upper=K> second_end_use;
  matrix[C, P] sum_x_x; // of x[first_end_use] * x[second_end_use], doubled where the two differ
  matrix[C, K] sum_x_r;
  vector[C] sum_r_r;
  matrix[C, K] sum_x;
  vector[C] sum_r;

  vector[K] beta_mean;
  vector<lower=0>[K] beta_sd;
  vector<lower=0>[K] softplus_scale; // roughly the posterior sd; it changes the speed, not the posterior
  matrix[pooled * K, pooled * K] beta_whitener; // inverse Cholesky factor of the prior covariance
  vector<lower=0>[pooled] sigma_shape;
  vector<lower=0>[pooled] sigma_rate;
  vector[(1 - pooled) * C] sigma_mean;
  vector<lower=0>[(1 - pooled) * C] sigma_sd;
  vector[intercepts * C] alpha_mean;
  vector<lower=0>[intercepts * C] alpha_sd;
}
parameters {
  vector[K] beta_raw;
  vector[intercepts * C] alpha_raw;
  vector<lower=0>[C] sigma;
}
transformed parameters {
  vector[K] beta;
  vector[intercepts * C] alpha;
  if (pooled) {
    beta = beta_raw;
  } else {
    beta = apply_softplus_jacobian(beta_raw, softplus_scale);
  }
  if (intercepts) {
    // alpha given the rest is normal, and alpha_raw is its z-score, so a small sigma makes no funnel.
    vector[C] weight = inv(compute_cell_variance(sigma, variance_floor));
    vector[C] variance = inv(home_count .* weight + inv_square(alpha_sd));
    vector[C] residuals = sum_r + sum_x * (beta_mean - beta);
    alpha = variance .* (weight .* residuals + alpha_mean ./ square(alpha_sd)) + sqrt(variance) .* alpha_raw;
    jacobian += 0.5 * sum(log(variance));
  }
}
model {
  vector[K] shift = beta_mean - beta;
  vector[P] shift_products = shift[first_end_use] .* shift[second_end_use];
  vector[C] squared_residuals = sum_r_r + 2 * (sum_x_r * shift) + sum_x_x * shift_products;
  if (intercepts) {
    squared_residuals += alpha .* (home_count .* alpha - 2 * (sum_r + sum_x * shift));
    target += compute_normal_kernel(alpha, alpha_mean, alpha_sd);
  }
  vector[C] variance = compute_cell_variance(sigma, variance_floor);
  target += -0.5 * (dot_product(home_count, log(variance)) + sum(squared_residuals ./ variance));

  if (pooled) {
    target += -0.5 * dot_self(beta_whitener * shift);
    sigma ~ gamma(sigma_shape, sigma_rate);
  } else {
    target += compute_normal_kernel(beta, beta_mean, beta_sd);
    target += compute_normal_kernel(sigma, sigma_mean, sigma_sd);
  }
}
