// Log vowel duration, row by row. A participant's five terms are, in order:
// intercept, voicing, syllables, voicing by syllables, speech rate.
data {
  int<lower=1> N;                       // tokens
  int<lower=1> P;                       // participants
  int<lower=1> L;                       // languages
  int<lower=0, upper=L> M;              // languages with words of both lengths
  array[M] int<lower=1, upper=L> mixed; // which they are
  array[N] int<lower=1, upper=P> participant;
  array[N] int<lower=1, upper=L> language;
  vector[N] voicing;                    // 0 voiceless, 1 voiced
  vector[N] syllables;                  // 1 for a mixed language's monosyllables
  vector[N] rate;
  vector[N] y;

  vector[5] prior_mean;                 // normal priors on the coefficients
  vector<lower=0>[5] prior_sd;
  real<lower=0> prior_df;               // half-t priors on the SDs: 1 is Cauchy
  vector<lower=0>[5] prior_sigma_participant;
  real<lower=0> prior_sigma;
  real<lower=0> prior_lkj;
}
transformed data {
  matrix[N, 5] Z;
  for (n in 1:N) {
    Z[n] = [1, voicing[n], syllables[n], voicing[n] * syllables[n], rate[n]];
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
  matrix[5, P] z;
}
transformed parameters {
  // Each row has covariance diag(tau) R diag(tau), tau being sigma_participant.
  matrix[P, 5] r_participant
      = (diag_pre_multiply(sigma_participant, L_participant) * z)';
}
model {
  matrix[L, 5] beta = rep_matrix(0, L, 5);
  beta[:, 1] = intercept;
  beta[:, 2] = b_voicing;
  beta[mixed, 3] = b_syllables;
  beta[mixed, 4] = b_voicing_syllables;
  beta[:, 5] = rep_vector(b_rate, L);

  matrix[N, 5] own = beta[language] + r_participant[participant];
  y ~ normal(rows_dot_product(Z, own), sigma);
  to_vector(z) ~ std_normal();

  intercept ~ normal(prior_mean[1], prior_sd[1]);
  b_voicing ~ normal(prior_mean[2], prior_sd[2]);
  b_syllables ~ normal(prior_mean[3], prior_sd[3]);
  b_voicing_syllables ~ normal(prior_mean[4], prior_sd[4]);
  b_rate ~ normal(prior_mean[5], prior_sd[5]);
  sigma ~ student_t(prior_df, 0, prior_sigma);
  sigma_participant ~ student_t(prior_df, 0, prior_sigma_participant);
  L_participant ~ lkj_corr_cholesky(prior_lkj);
}
