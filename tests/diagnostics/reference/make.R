# Writes simulated draws, and what posterior, coda and loo make of them. Run it in this folder.
library(coda)
set.seed(5)
chain <- function(ar) as.numeric(arima.sim(list(ar = ar), 1000)) * sqrt(1 - ar^2)
draws <- do.call(rbind, lapply(1:4, function(number) round(data.frame(
  chain = number,
  location = 10 + 0.3 * chain(0.05),
  scale = exp(0.15 * chain(0.5)),
  sticky = chain(0.95) + 0.3 * number,
  settling = 5 + chain(0.3) + 3 * exp(-(1:1000) / (40 * number^2))
), 4)))
write.csv(draws, gzfile("draws.csv.gz"), row.names = FALSE)

parameters <- names(draws)[-1]
by_chain <- function(name) matrix(draws[[name]], ncol = 4)
chains <- mcmc(do.call(cbind, lapply(parameters, by_chain)))
stationarity <- unclass(heidel.diag(chains))
write.csv(data.frame(z = geweke.diag(chains)$z, stationarity), "each_chain.csv", row.names = FALSE)

measures <- c("rhat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd")
found <- sapply(measures, function(measure)
  sapply(parameters, function(name) getExportedValue("posterior", measure)(by_chain(name))))
run_lengths <- raftery.diag(mcmc(as.matrix(draws[parameters])))$resmatrix
write.csv(data.frame(found, run_lengths), "each_parameter.csv", row.names = FALSE)

bills <- c(10, 10.4, 9.1, 11.3, 8.2, 12.5, 6.9, 14, 15.5, 17)
log_likelihood <- sapply(bills, function(bill) dnorm(bill, draws$location, draws$scale, log = TRUE))
held_out <- suppressWarnings(loo::loo(log_likelihood, r_eff = rep(1, length(bills))))
waic <- suppressWarnings(loo::waic(log_likelihood))
write.csv(data.frame(bill = bills, held_out$pointwise[, c("elpd_loo", "p_loo")], k = held_out$diagnostics$pareto_k,
  waic$pointwise[, c("elpd_waic", "p_waic")], se = held_out$estimates["elpd_loo", "SE"]), "each_bill.csv", row.names = FALSE)
