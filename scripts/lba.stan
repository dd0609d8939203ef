// The hierarchical LBA of chapter 3, for NUTS: a check on PMwG that shares no code with it.
// A subject's log parameters are t0, v1, v2, A, then a threshold gap b for each condition.
functions {
  vector phi(vector z) {
    return exp(-0.5 * square(z)) / sqrt(2 * pi());
  }

  // The density of arriving at t, and the probability of not having arrived, for drifts that
  // are normal(v, 1) and positive.
  vector arrives(vector t, real A, vector b, vector v) {
    vector[rows(t)] low = b ./ t - v, high = (b + A) ./ t - v;
    return (v .* (Phi(high) - Phi(low)) + phi(low) - phi(high)) / A;
  }

  vector has_arrived(vector t, real A, vector b, vector v) {
    vector[rows(t)] low = b ./ t - v, high = (b + A) ./ t - v;
    return 1 + t .* (low .* Phi(low) - high .* Phi(high) + phi(low) - phi(high)) / A;
  }
}
data {
  int<lower=1> S, C, N;
  array[S + 1] int<lower=1, upper=N + 1> first;  // each subject's first trial
  vector<lower=0>[N] rt;
  array[N] int<lower=1, upper=2> resp;
  array[N] int<lower=1, upper=C> condition;
  vector[4 + C] prior_mean;
  vector<lower=0>[4 + C] prior_sd, prior_scale;
  real<lower=0> df;
  int<lower=0, upper=1> centred;
}
transformed data {
  int D = 4 + C;
  array[N] int other;
  row_vector[S] latest;
  for (n in 1:N) other[n] = 3 - resp[n];
  for (s in 1:S) {
    latest[s] = centred ? log(min(rt[first[s]:(first[s + 1] - 1)])) : positive_infinity();
  }
}
parameters {
  vector[D] theta_mu;
  vector<lower=0>[D] a;
  cholesky_factor_cov[D] unscaled;
  // t0 and v1 are sampled as they are if `centred`, which suits many trials, and else in group
  // SDs from the group mean. The rest are standard normals, given those two.
  row_vector<upper=latest>[S] t0;
  row_vector[S] v1;
  matrix[D - 2, S] z;
}
transformed parameters {
  matrix[D, D] L = diag_pre_multiply(sqrt(2 * df ./ a), unscaled);
  matrix[2, S] leading = append_row(t0, v1);
  if (centred) leading = mdivide_left_tri_low(L[1:2, 1:2], leading - rep_matrix(theta_mu[1:2], S));
  matrix[D, S] alpha = rep_matrix(theta_mu, S) + L * append_row(leading, z);
}
model {
  theta_mu ~ normal(prior_mean, prior_sd);
  // Huang and Wand (2013): the covariance is inverse Wishart with scale 2 df diag(1 / a).
  a ~ inv_gamma(0.5, inv_square(prior_scale));
  unscaled ~ inv_wishart_cholesky(df + D - 1, identity_matrix(D));
  target += std_normal_lpdf(to_vector(leading)) - centred * S * log(L[1, 1] * L[2, 2]);
  to_vector(z) ~ std_normal();

  for (s in 1:S) {
    int from = first[s], to = first[s + 1] - 1;
    vector[D] x = exp(alpha[:, s]);
    vector[2] v = x[2:3], positive = Phi(v);
    vector[to - from + 1] t = rt[from:to] - x[1], b = x[5:D][condition[from:to]];
    vector[to - from + 1] wins = arrives(t, x[4], b, v[resp[from:to]]);
    vector[to - from + 1] beaten = has_arrived(t, x[4], b, v[other[from:to]]);
    wins = wins ./ positive[resp[from:to]] .* (1 - beaten ./ positive[other[from:to]]);
    target += min(t) > 0 ? sum(log(fmax(wins, 1e-10))) : negative_infinity();
  }
}
generated quantities {
  matrix[D, D] theta_sig = multiply_lower_tri_self_transpose(L);
}
