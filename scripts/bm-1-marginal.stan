// The posterior of bm-1.stan, with the participants' effects integrated out.
//
// Rotating a participant's rows [Z y] leaves five pseudo-observations t = R (beta + u) + noise,
// and a remainder that is noise alone. With u integrated out,
//   t ~ normal(R beta, R Sigma R' + sigma^2 I),
// whatever the number of tokens. The effects u are drawn afterwards, exactly.
functions {
  // All coefficients in one vector. The same call lays out the columns that multiply them.
  vector stack(vector a, vector b, vector c, vector d, real e) {
    return append_row(append_row(append_row(a, b), append_row(c, d)), e);
  }
}
data {
  int<lower=1> N;                       // cells: one participant in one condition
  int<lower=1> P;                       // participants
  int<lower=1> L;                       // languages
  int<lower=0, upper=L> M;              // languages with words of both lengths
  array[M] int<lower=1, upper=L> mixed; // which they are
  array[N] int<lower=1, upper=P> participant;
  array[N] int<lower=1, upper=L> language;
  array[N] int<lower=0, upper=1> voicing;
  array[N] int<lower=0, upper=1> syllables;
  array[N] int<lower=1> n;              // tokens in the cell
  vector[N] rate;                       // their means
  vector[N] y;
  vector<lower=0>[N] rate_rate;         // their sums of products about the means
  vector[N] rate_y;
  vector<lower=0>[N] y_y;
  int<lower=0, upper=1> draw_effects;   // 0 saves time when only the population matters

  vector[5] prior_mean;                 // normal priors on the coefficients
  vector<lower=0>[5] prior_sd;
  real<lower=0> prior_df;               // half-t priors on the SDs: 1 is Cauchy
  vector<lower=0>[5] prior_sigma_participant;
  real<lower=0> prior_sigma;
  real<lower=0> prior_lkj;
}
transformed data {
  int K = 2 * L + 2 * M + 1; // coefficients
  // A 5 x 5 matrix's lower triangle, row by row, with its diagonal and without.
  array[15] int triangle = {1, 2, 7, 3, 8, 13, 4, 9, 14, 19, 5, 10, 15, 20, 25};
  array[10] int pairs = {2, 3, 8, 4, 9, 14, 5, 10, 15, 20};

  // Two rows for each cell have the same Z'Z and Z'y as its tokens.
  array[P] matrix[8, 6] stand_ins = rep_array(rep_matrix(0, 8, 6), P);
  array[P] int speaks;
  real remainder = 0;
  for (c in 1:N) {
    int v = voicing[c];
    int s = syllables[c];
    int at = 1 + 2 * v + 4 * s;
    real spread = sqrt(rate_rate[c]);
    real explained = spread > 0 ? rate_y[c] / spread : 0;
    stand_ins[participant[c], at] = sqrt(n[c]) * [1, v, s, v * s, rate[c], y[c]];
    stand_ins[participant[c], at + 1] = [0, 0, 0, 0, spread, explained];
    remainder += y_y[c] - square(explained);
    speaks[participant[c]] = language[c];
  }

  array[P] matrix[5, 5] R;
  array[5] vector[P] t;
  for (p in 1:P) {
    matrix[6, 6] rotated = qr_thin_R(stand_ins[p]);
    R[p] = rotated[1:5, 1:5];
    t[:, p] = to_array_1d(rotated[1:5, 6]);
    remainder += square(rotated[6, 6]);
  }

  // The means of t are linear in the coefficients, and their covariances in Sigma and sigma^2.
  array[5] matrix[P, K] to_mean;
  array[5, 5] matrix[P, 16] to_cov;
  for (p in 1:P) {
    vector[L] own = one_hot_vector(L, speaks[p]);
    for (i in 1:5) {
      vector[5] a = R[p, i]';
      to_mean[i, p] = stack(a[1] * own, a[2] * own, a[3] * own[mixed], a[4] * own[mixed], a[5])';
      for (j in 1:5) {
        matrix[5, 5] W = a * R[p, j];
        to_cov[i, j, p] = append_row(to_vector(add_diag(W + W', -diagonal(W)))[triangle], i == j)';
      }
    }
  }
}
parameters {
  vector[L] intercept;
  vector[L] b_voicing;
  vector[M] b_syllables;
  vector[M] b_voicing_syllables;
  real b_rate;
  real<lower=0> sigma;
  vector<lower=0>[5] sigma_participant;
  cholesky_factor_corr[5] L_participant;
}
model {
  // Stan differentiates whole vectors at a time here, which is twice as fast. It would not
  // if this block called `stack` or wrote the regressions below as a loop.
  vector[K] beta = rep_vector(b_rate, K);
  beta[1:L] = intercept;
  beta[(L + 1):(2 * L)] = b_voicing;
  beta[(2 * L + 1):(2 * L + M)] = b_syllables;
  beta[(2 * L + M + 1):(K - 1)] = b_voicing_syllables;
  matrix[5, 5] Sigma = tcrossprod(diag_pre_multiply(sigma_participant, L_participant));
  vector[16] v = rep_vector(square(sigma), 16);
  v[1:15] = to_vector(Sigma)[triangle];

  // The normal density of t, for all participants at once. Element i is regressed on the
  // elements before it, with slopes bij, leaving an independent error ei of variance cii.
  vector[P] c11 = to_cov[1, 1] * v;
  vector[P] e1 = t[1] - to_mean[1] * beta;

  vector[P] c21 = to_cov[2, 1] * v;
  vector[P] b21 = c21 ./ c11;
  vector[P] c22 = to_cov[2, 2] * v - b21 .* c21;
  vector[P] e2 = t[2] - to_mean[2] * beta - b21 .* e1;

  vector[P] c31 = to_cov[3, 1] * v;
  vector[P] b31 = c31 ./ c11;
  vector[P] c32 = to_cov[3, 2] * v - b31 .* c21;
  vector[P] b32 = c32 ./ c22;
  vector[P] c33 = to_cov[3, 3] * v - b31 .* c31 - b32 .* c32;
  vector[P] e3 = t[3] - to_mean[3] * beta - b31 .* e1 - b32 .* e2;

  vector[P] c41 = to_cov[4, 1] * v;
  vector[P] b41 = c41 ./ c11;
  vector[P] c42 = to_cov[4, 2] * v - b41 .* c21;
  vector[P] b42 = c42 ./ c22;
  vector[P] c43 = to_cov[4, 3] * v - b41 .* c31 - b42 .* c32;
  vector[P] b43 = c43 ./ c33;
  vector[P] c44 = to_cov[4, 4] * v - b41 .* c41 - b42 .* c42 - b43 .* c43;
  vector[P] e4 = t[4] - to_mean[4] * beta - b41 .* e1 - b42 .* e2 - b43 .* e3;

  vector[P] c51 = to_cov[5, 1] * v;
  vector[P] b51 = c51 ./ c11;
  vector[P] c52 = to_cov[5, 2] * v - b51 .* c21;
  vector[P] b52 = c52 ./ c22;
  vector[P] c53 = to_cov[5, 3] * v - b51 .* c31 - b52 .* c32;
  vector[P] b53 = c53 ./ c33;
  vector[P] c54 = to_cov[5, 4] * v - b51 .* c41 - b52 .* c42 - b53 .* c43;
  vector[P] b54 = c54 ./ c44;
  vector[P] c55 = to_cov[5, 5] * v - b51 .* c51 - b52 .* c52 - b53 .* c53 - b54 .* c54;
  vector[P] e5 = t[5] - to_mean[5] * beta - b51 .* e1 - b52 .* e2 - b53 .* e3 - b54 .* e4;

  target += -0.5 * sum(log(c11 .* c22 .* c33 .* c44 .* c55));
  target += -0.5 * (dot_product(e1, e1 ./ c11) + dot_product(e2, e2 ./ c22)
                    + dot_product(e3, e3 ./ c33) + dot_product(e4, e4 ./ c44)
                    + dot_product(e5, e5 ./ c55));
  target += (5 * P - sum(n)) * log(sigma) - 0.5 * remainder / square(sigma);

  intercept ~ normal(prior_mean[1], prior_sd[1]);
  b_voicing ~ normal(prior_mean[2], prior_sd[2]);
  b_syllables ~ normal(prior_mean[3], prior_sd[3]);
  b_voicing_syllables ~ normal(prior_mean[4], prior_sd[4]);
  b_rate ~ normal(prior_mean[5], prior_sd[5]);
  sigma ~ student_t(prior_df, 0, prior_sigma);
  sigma_participant ~ student_t(prior_df, 0, prior_sigma_participant);
  L_participant ~ lkj_corr_cholesky(prior_lkj);
}
generated quantities {
  matrix[draw_effects * P, 5] r_participant;
  vector[10] corr_participant; // pairs (2, 1), (3, 1), (3, 2), (4, 1), ...
  {
    vector[K] beta = stack(intercept, b_voicing, b_syllables, b_voicing_syllables, b_rate);
    matrix[5, 5] root = diag_pre_multiply(sigma_participant, L_participant);
    array[5] vector[P] e;
    for (i in 1:5) {
      e[i] = t[i] - to_mean[i] * beta;
    }
    // Draw effects and noise from the prior, then correct the effects by what they miss of t.
    for (p in 1:rows(r_participant)) {
      matrix[5, 5] B = R[p] * root;
      vector[5] z = to_vector(normal_rng(zeros_array(5), 1));
      vector[5] miss = to_vector(normal_rng(e[:, p], sigma)) - B * z;
      z += B' * mdivide_left_spd(add_diag(tcrossprod(B), square(sigma)), miss);
      r_participant[p] = (root * z)';
    }
    corr_participant = to_vector(tcrossprod(L_participant))[pairs];
  }
}
