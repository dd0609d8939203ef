// The posterior of bm-1.stan, with the participants' effects integrated out.
//
// A participant's rows are y = X beta + Z u + noise, with effects u ~ normal(0, Sigma). Let
//   r = y - X beta,   Q = sigma^2 inverse(Sigma),   A = Z'Z + Q.
// With u integrated out, the log density of their n tokens is
//   -n log(sigma) - (log|A| - log|Q|) / 2 - (r'r - r'Z inverse(A) Z'r) / (2 sigma^2),
// and A is 5 x 5 whatever n is. The effects are drawn afterwards, exactly, from
//   u ~ normal(inverse(A) Z'r, sigma^2 inverse(A)).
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
  real<lower=0> resolution;             // roughly the standard error of one participant's effect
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
  array[10] int pairs = {2, 3, 8, 4, 9, 14, 5, 10, 15, 20}; // below a 5 x 5 matrix's diagonal
  array[K] int term = rep_array(5, K); // the column of Z that each coefficient multiplies
  term[1:(2 * L)] = append_array(rep_array(1, L), rep_array(2, L));
  term[(2 * L + 1):(K - 1)] = append_array(rep_array(3, M), rep_array(4, M));
  vector[K] beta_mean = prior_mean[term];
  vector[K] beta_sd = prior_sd[term];
  vector[5] small = fmin(prior_sigma_participant, resolution);
  real bend = sqrt(P);

  // Sums of products: those with Z for each participant, the others over everyone.
  array[5, 5] vector[P] ZZ = rep_array(zeros_vector(P), 5, 5);
  array[5] matrix[P, K] ZX = rep_array(rep_matrix(0, P, K), 5);
  array[5] vector[P] Zy = rep_array(zeros_vector(P), 5);
  matrix[K, K] XX = rep_matrix(0, K, K);
  vector[K] Xy = zeros_vector(K);
  real yy = sum(y_y) + dot_product(to_vector(n), square(y));
  for (c in 1:N) {
    int p = participant[c];
    vector[5] z = [1, voicing[c], syllables[c], voicing[c] * syllables[c], rate[c]]';
    matrix[5, 5] zz = n[c] * z * z';
    vector[5] zy = n[c] * y[c] * z;
    zz[5, 5] += rate_rate[c];
    zy[5] += rate_y[c];

    // A column of X is its term's column of Z, or zero if it belongs to another language.
    vector[L] speaks = one_hot_vector(L, language[c]);
    vector[K] own = stack(speaks, speaks, speaks[mixed], speaks[mixed], 1);
    XX += quad_form_diag(zz[term, term], own);
    Xy += zy[term] .* own;
    for (i in 1:5) {
      ZX[i, p] += zz[i, term] .* own';
      Zy[i, p] += zy[i];
      for (j in 1:5) {
        ZZ[i, j, p] += zz[i, j];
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
  vector[5] free_sd;
  cholesky_factor_corr[5] L_participant;
}
transformed parameters {
  // The data cannot tell small SDs apart, so their logs have a long tail that slows the sampler.
  // `free_sd` is like the log for large SDs, but its lower tail is `bend` times shorter.
  vector[5] sigma_participant;
  {
    vector[5] positive = log1p_exp(bend * free_sd) / bend;
    sigma_participant = small .* expm1(positive);
    jacobian += bend * sum(free_sd) - (bend - 1) * sum(positive);
  }
}
model {
  // Stan differentiates whole vectors at a time here, which is twice as fast. It would not
  // if this block called `stack`, left out `rep_vector` or wrote the elimination as a loop.
  vector[K] beta = rep_vector(b_rate, K);
  beta[1:L] = intercept;
  beta[(L + 1):(2 * L)] = b_voicing;
  beta[(2 * L + 1):(2 * L + M)] = b_syllables;
  beta[(2 * L + M + 1):(K - 1)] = b_voicing_syllables;
  matrix[5, 5] root = diag_pre_multiply(sigma_participant / sigma, L_participant);
  matrix[5, 5] Q = chol2inv(root);

  // Gaussian elimination on A and Z'r, for all participants at once. Row i gains bij times
  // row j, which leaves the pivot cii on the diagonal of A, and ei in Z'r.
  vector[P] c11 = ZZ[1, 1] + rep_vector(Q[1, 1], P);
  vector[P] m1 = -1 ./ c11;
  vector[P] e1 = Zy[1] - ZX[1] * beta;

  vector[P] c21 = ZZ[2, 1] + rep_vector(Q[2, 1], P);
  vector[P] b21 = c21 .* m1;
  vector[P] c22 = ZZ[2, 2] + rep_vector(Q[2, 2], P) + b21 .* c21;
  vector[P] m2 = -1 ./ c22;
  vector[P] e2 = Zy[2] - ZX[2] * beta + b21 .* e1;

  vector[P] c31 = ZZ[3, 1] + rep_vector(Q[3, 1], P);
  vector[P] b31 = c31 .* m1;
  vector[P] c32 = ZZ[3, 2] + rep_vector(Q[3, 2], P) + b31 .* c21;
  vector[P] b32 = c32 .* m2;
  vector[P] c33 = ZZ[3, 3] + rep_vector(Q[3, 3], P) + b31 .* c31 + b32 .* c32;
  vector[P] m3 = -1 ./ c33;
  vector[P] e3 = Zy[3] - ZX[3] * beta + b31 .* e1 + b32 .* e2;

  vector[P] c41 = ZZ[4, 1] + rep_vector(Q[4, 1], P);
  vector[P] b41 = c41 .* m1;
  vector[P] c42 = ZZ[4, 2] + rep_vector(Q[4, 2], P) + b41 .* c21;
  vector[P] b42 = c42 .* m2;
  vector[P] c43 = ZZ[4, 3] + rep_vector(Q[4, 3], P) + b41 .* c31 + b42 .* c32;
  vector[P] b43 = c43 .* m3;
  vector[P] c44 = ZZ[4, 4] + rep_vector(Q[4, 4], P) + b41 .* c41 + b42 .* c42 + b43 .* c43;
  vector[P] m4 = -1 ./ c44;
  vector[P] e4 = Zy[4] - ZX[4] * beta + b41 .* e1 + b42 .* e2 + b43 .* e3;

  vector[P] c51 = ZZ[5, 1] + rep_vector(Q[5, 1], P);
  vector[P] b51 = c51 .* m1;
  vector[P] c52 = ZZ[5, 2] + rep_vector(Q[5, 2], P) + b51 .* c21;
  vector[P] b52 = c52 .* m2;
  vector[P] c53 = ZZ[5, 3] + rep_vector(Q[5, 3], P) + b51 .* c31 + b52 .* c32;
  vector[P] b53 = c53 .* m3;
  vector[P] c54 = ZZ[5, 4] + rep_vector(Q[5, 4], P) + b51 .* c41 + b52 .* c42 + b53 .* c43;
  vector[P] b54 = c54 .* m4;
  vector[P] c55 = ZZ[5, 5] + rep_vector(Q[5, 5], P)
                  + b51 .* c51 + b52 .* c52 + b53 .* c53 + b54 .* c54;
  vector[P] m5 = -1 ./ c55;
  vector[P] e5 = Zy[5] - ZX[5] * beta + b51 .* e1 + b52 .* e2 + b53 .* e3 + b54 .* e4;

  real squares = yy + dot_product(beta, XX * beta - 2 * Xy)
                 + dot_product(e1, e1 .* m1) + dot_product(e2, e2 .* m2)
                 + dot_product(e3, e3 .* m3) + dot_product(e4, e4 .* m4)
                 + dot_product(e5, e5 .* m5);
  target += -0.5 * sum(log(c11 .* c22 .* c33 .* c44 .* c55)) - P * sum(log(diagonal(root)));
  target += -sum(n) * log(sigma) - 0.5 * squares / square(sigma);

  beta ~ normal(beta_mean, beta_sd);
  sigma ~ student_t(prior_df, 0, prior_sigma);
  sigma_participant ~ student_t(prior_df, 0, prior_sigma_participant);
  L_participant ~ lkj_corr_cholesky(prior_lkj);
}
generated quantities {
  // Pairs (2, 1), (3, 1), (3, 2), (4, 1), ...
  vector[10] corr_participant = to_vector(tcrossprod(L_participant))[pairs];
  matrix[draw_effects * P, 5] r_participant;
  if (draw_effects) {
    vector[K] beta = stack(intercept, b_voicing, b_syllables, b_voicing_syllables, b_rate);
    matrix[5, 5] Q = chol2inv(diag_pre_multiply(sigma_participant / sigma, L_participant));

    // The same elimination. Then each effect is normal given those after it, so go backwards.
    array[5, 5] vector[P] c;
    array[5] vector[P] e;
    for (i in 1:5) {
      e[i] = Zy[i] - ZX[i] * beta;
      for (j in 1:i) {
        c[i, j] = ZZ[i, j] + Q[i, j];
        for (k in 1:(j - 1)) {
          c[i, j] -= c[i, k] .* c[j, k] ./ c[k, k];
        }
        if (j < i) {
          e[i] -= c[i, j] .* e[j] ./ c[j, j];
        }
      }
    }
    for (i in {5, 4, 3, 2, 1}) {
      for (j in (i + 1):5) {
        e[i] -= c[j, i] .* r_participant[:, j];
      }
      r_participant[:, i] = to_vector(normal_rng(e[i] ./ c[i, i], sigma ./ sqrt(c[i, i])));
    }
  }
}
