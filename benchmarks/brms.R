# The vowel model as brms writes and samples it, for benchmarks/vowels.py.
# Usage: Rscript brms.R TOKENS.csv DRAWS.csv ITERATIONS
# Prints the CPU seconds of compiling and of one chain, its divergences, and brms's version.
suppressPackageStartupMessages(library(brms))
arguments <- commandArgs(trailingOnly = TRUE)
tokens <- read.csv(arguments[1])
tokens$both <- tokens$voicing * tokens$syllables

model <- bf(
  y ~ 0 + language + language:voicing + syllables + both + rate +
    (1 + voicing + syllables + both + rate | participant)
)
priors <- c(
  set_prior("normal(0, 2)", class = "b"),
  set_prior("normal(4, 2)", class = "b", coef = paste0("language", unique(tokens$language))),
  set_prior("normal(0, 1)", class = "b", coef = "rate"),
  set_prior("cauchy(0, 2)", class = "sd"),
  set_prior("cauchy(0, 2)", class = "sigma"),
  set_prior("lkj(2)", class = "cor")
)
code <- make_stancode(model, tokens, prior = priors)
data <- make_standata(model, tokens, prior = priors)

# Debian's BH package is empty, and leaves Boost to the system.
boost <- if (!dir.exists(system.file("include", package = "BH"))) "/usr/include"
cpu <- function(step) sum(system.time(step)[-3], na.rm = TRUE)
compiling <- cpu(program <- rstan::stan_model(model_code = code, boost_lib = boost))
sampling <- cpu(
  fit <- rstan::sampling(
    program, data,
    chains = 1, iter = 2 * as.integer(arguments[3]), seed = 2183, refresh = 0
  )
)

write.csv(as.matrix(fit, pars = c("b", "sigma", "sd_1", "r_1")), arguments[2], row.names = FALSE)
cat(compiling, sampling, rstan::get_num_divergent(fit), format(packageVersion("brms")), "\n")
