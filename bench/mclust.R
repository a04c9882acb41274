# Time Mclust's default sweep on a CSV of numbers: Rscript mclust.R FILE RUNS
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
X <- read.csv(arguments[1], header = FALSE)
invisible(Mclust(faithful, G = 2, verbose = FALSE))
for (seed in seq_len(as.integer(arguments[2]))) {
  set.seed(seed) # above 2,000 rows it starts from a random subset
  began <- Sys.time()
  fit <- Mclust(X, verbose = FALSE)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  cat(fit$G, fit$modelName, sprintf("%.4f", -fit$bic), seconds, sum(is.na(fit$BIC)), "\n")
}
