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

  // A matrix's lower triangle, then one more number.
  vector pack(matrix S, real last) {
    return [S[1, 1], S[2, 1], S[2, 2], S[3, 1], S[3, 2], S[3, 3], S[4, 1], S[4, 2],
            S[4, 3], S[4, 4], S[5, 1], S[5, 2], S[5, 3], S[5, 4], S[5, 5], last]';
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
        to_cov[i, j, p] = pack(add_diag(W + W', -diagonal(W)), i == j)';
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
  vector[K] beta = stack(intercept, b_voicing, b_syllables, b_voicing_syllables, b_rate);
  matrix[5, 5] Sigma = tcrossprod(diag_pre_multiply(sigma_participant, L_participant));
  vector[16] variances = pack(Sigma, square(sigma));

  // The normal density of t, for all participants at once. Element i is regressed on the
  // elements before it, which leaves an independent error e[i] with variance C[i, i].
  array[5] vector[P] e;
  array[5, 5] vector[P] C;
  array[5, 5] vector[P] slope;
  for (i in 1:5) {
    e[i] = t[i] - to_mean[i] * beta;
    for (j in 1:i) {
      C[i, j] = to_cov[i, j] * variances;
      for (k in 1:(j - 1)) {
        C[i, j] -= slope[i, k] .* C[j, k];
      }
      if (j < i) {
        slope[i, j] = C[i, j] ./ C[j, j];
        e[i] -= slope[i, j] .* e[j];
      }
    }
    target += -0.5 * (sum(log(C[i, i])) + dot_product(e[i], e[i] ./ C[i, i]));
  }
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
    corr_participant = pack(tcrossprod(L_participant), 0)[{2, 4, 5, 7, 8, 9, 11, 12, 13, 14}];
  }
}
