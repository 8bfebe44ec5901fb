/*
 * Model II with a likelihood that needs every home: the folded normal, or Student's t.
 * Energy is in units of the mean bill.
 */
functions {
  #include shared.stanfunctions
}
data {
  int<lower=1> K; // end uses
  int<lower=1> C; // cells
  int<lower=0, upper=1> folded; // 1 for the folded normal, 0 for Student's t
  array[1 - folded] real<lower=0> nu; // the degrees of freedom of t

  int<lower=1> N;
  matrix[N, K] x;
  vector<lower=0>[N] bill;
  array[N] int<lower=1, upper=C> cell;
  vector<lower=0>[C] variance_floor; // see compute_cell_variance

  vector[K] beta_mean;
  vector<lower=0>[K] beta_sd;
  vector<lower=0>[K] softplus_scale; // roughly the posterior sd; it changes the speed, not the posterior
  vector[C] sigma_mean;
  vector<lower=0>[C] sigma_sd;
}
transformed data {
  vector[C] home_count = rep_vector(0, C);
  for (n in 1:N) {
    home_count[cell[n]] += 1;
  }
}
parameters {
  vector[K] beta_raw;
  vector<lower=0>[C] sigma;
}
transformed parameters {
  vector[K] beta = apply_softplus_jacobian(beta_raw, softplus_scale);
}
model {
  vector[N] mu = x * beta;
  vector[C] cell_precision = inv(compute_cell_variance(sigma, variance_floor));
  vector[N] precision = cell_precision[cell];
  vector[N] squared_z = square(bill - mu) .* precision;
  target += 0.5 * dot_product(home_count, log(cell_precision));
  if (folded) {
    // normal(bill) + normal(-bill), with the first term taken out as a factor
    target += -0.5 * sum(squared_z) + sum(log1p_exp((-2 * bill) .* mu .* precision));
  } else {
    target += -0.5 * (nu[1] + 1) * sum(log(nu[1] + squared_z));
  }

  target += compute_normal_kernel(beta, beta_mean, beta_sd);
  target += compute_normal_kernel(sigma, sigma_mean, sigma_sd);
}
