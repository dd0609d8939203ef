# The post's model, other races and the diffusion model in EMC2, pmwg, rtdists and fddm.
# Usage: Rscript peers.R JOB TRIALS.csv FILE [SHARE or DRAWS]
# Each job's last line of output is its CPU seconds and the package's version.
arguments <- commandArgs(trailingOnly = TRUE)
trials <- read.csv(arguments[2])
file <- arguments[3]
names <- c("b1", "b2", "b3", "A", "v1", "v2", "t0")
cpu <- function(step) sum(system.time(step)[-3], na.rm = TRUE)
report <- function(seconds, package, ...) {
  cat("\n", seconds, format(packageVersion(package)), ..., "\n")
}
set.seed(1)

# One row a draw: the chain, then mu, the covariance and alpha, each flattened by columns.
write_draws <- function(chains, order) {
  rows <- lapply(seq_along(chains), function(k) {
    x <- chains[[k]]
    at <- x$stage == "sample"
    flat <- function(values) t(matrix(values, ncol = sum(at)))
    sigma <- if (is.null(x$theta_var)) x$theta_sig else x$theta_var
    cbind(k, flat(x$theta_mu[order, at]), flat(sigma[order, order, at]), flat(x$alpha[order, , at]))
  })
  write.table(do.call(rbind, rows), file, sep = ",", row.names = FALSE, col.names = FALSE)
}

our_prior <- function(model, d) {
  prior(model, "standard", mu_mean = rep(0, d), mu_sd = rep(3, d), A = rep(1, d))
}

# The same posterior as ours: no rounding of times, and no lower bounds on t0 and A.
emc2_names <- c(paste0("B_condition", 1:3), "A", paste0("v_lR", 1:2), "t0")
emc2_model <- function(type = "standard", race = "LBA") {
  library(EMC2)
  data <- with(trials, data.frame(
    subjects = factor(subject), condition = factor(condition), R = factor(resp), rt = rt
  ))
  with_start <- list(B ~ 0 + condition, A ~ 1, v ~ 0 + lR, t0 ~ 1)
  unbounded <- list(minmax = cbind(t0 = c(0, Inf), A = c(0, Inf)))
  model <- switch(race,
    LBA = design(
      data = data, model = LBA, formula = c(with_start, sv ~ 1), constants = c(sv = 0),
      transform = list(func = c(v = "exp")), bound = unbounded
    ),
    RDM = design(data = data, model = RDM, formula = with_start, bound = unbounded),
    LNR = design(data = data, model = LNR, formula = list(m ~ 0 + lR, s ~ 1, t0 ~ 1))
  )
  priors <- if (type == "standard") our_prior(model, 7)
  make_emc(data, model, type = type, prior_list = priors, rt_resolution = NULL)
}

rtdists_likelihood <- function(x, data) {
  x <- setNames(exp(x), names)
  if (x["t0"] > min(data$rt)) return(-1e10)
  density <- rtdists::dLBA(
    data$rt, data$resp, A = x[["A"]], b = x[["A"]] + unname(x[data$condition]), t0 = x[["t0"]],
    mean_v = list(x[["v1"]], x[["v2"]]), sd_v = c(1, 1), silent = TRUE
  )
  sum(log(pmax(density, 1e-10, na.rm = TRUE)))
}

# FILE holds the particles. Prints the least time of a call, and the log-likelihoods' sum.
time_calls <- function(package, call, repeats) {
  seconds <- min(replicate(7, cpu(for (i in seq_len(repeats)) call()))) / repeats
  report(seconds, package, format(sum(call()), digits = 15))
}

time_emc2 <- function(race, columns) {
  sampler <- emc2_model("single", race)[[1]]
  particles <- as.matrix(read.csv(file))
  colnames(particles) <- columns
  particles <- particles[, sampler$par_names]
  call <- function() EMC2:::calc_ll_manager(particles, sampler$data[[1]], sampler$model)
  time_calls("EMC2", call, 50)
}

switch(arguments[1],
  "EMC2" = {
    emc <- emc2_model()
    seconds <- cpu(emc <- fit(emc, cores_for_chains = 1, verbose = FALSE))
    write_draws(lapply(emc, `[[`, "samples"), emc2_names)
    report(seconds, "EMC2")
  },
  "EMC2-diffusion" = {
    # Its start point is on the probit scale and ours on the logit, so that prior differs a little.
    library(EMC2)
    data <- with(trials, data.frame(
      subjects = factor(subject), stim = factor(stim), R = factor(resp), rt = rt
    ))
    model <- design(
      data = data, model = DDM, formula = list(v ~ 0 + stim, a ~ 1, t0 ~ 1, Z ~ 1),
      bound = list(minmax = cbind(t0 = c(0, Inf)))
    )
    emc <- make_emc(data, model, prior_list = our_prior(model, 6), rt_resolution = NULL)
    draws <- as.numeric(arguments[4])
    seconds <- cpu(emc <- fit(emc, iter = draws, cores_for_chains = 1, verbose = FALSE))
    write_draws(lapply(emc, `[[`, "samples"), c("a", paste0("v_stim", levels(data$stim)), "Z", "t0"))
    report(seconds, "EMC2")
  },
  "pmwg" = {
    # SHARE of the post's burn and sample stages. Adaptation runs until pmwg ends it.
    library(pmwg)
    share <- as.numeric(arguments[4])
    priors <- list(theta_mu_mean = rep(0, 7), theta_mu_var = diag(9, 7))
    stage <- function(name, iter) {
      cpu(sampler <<- run_stage(sampler, name, iter, particles = 100, display_progress = FALSE))
    }
    sampler <- init(pmwgs(trials, names, rtdists_likelihood, priors), display_progress = FALSE)
    seconds <- stage("burn", 500 * share) + stage("adapt", 5000) + stage("sample", 1000 * share)
    write_draws(list(sampler$samples), names)
    report(seconds, "pmwg")
  },
  "EMC2-likelihood" = time_emc2("LBA", emc2_names),
  "EMC2-RDM-likelihood" = time_emc2("RDM", emc2_names),
  "EMC2-LNR-likelihood" = time_emc2("LNR", c("m_lR1", "m_lR2", "s", "t0")),
  "rtdists-likelihood" = {
    particles <- as.matrix(read.csv(file))
    time_calls("rtdists", function() apply(particles, 1, rtdists_likelihood, trials), 3)
  },
  "rtdists-diffusion-likelihood" = {
    # At its default precision, which is faster and less exact than a match for ours would be.
    one <- function(x) {
      x <- c(x, sz = -Inf, st0 = -Inf)
      a <- exp(x[["a"]])
      z <- plogis(x[["z"]])
      density <- rtdists::ddiffusion(
        trials$rt, trials$resp, a = a, v = x[["v"]], z = z * a, sv = exp(x[["sv"]]),
        sz = plogis(x[["sz"]]) * 2 * min(z, 1 - z) * a, st0 = exp(x[["st0"]]), t0 = exp(x[["t0"]])
      )
      sum(log(pmax(density, 1e-10)))
    }
    particles <- as.matrix(read.csv(file))
    time_calls("rtdists", function() apply(particles, 1, one), 3)
  },
  "fddm-likelihood" = {
    one <- function(x) {
      density <- fddm::dfddm(
        trials$rt, trials$resp, a = exp(x[1]), v = x[2], w = plogis(x[3]), sv = exp(x[4]),
        t0 = exp(x[5])
      )
      sum(log(pmax(density, 1e-10)))
    }
    particles <- as.matrix(read.csv(file))
    time_calls("fddm", function() apply(particles, 1, one), 20)
  }
)
