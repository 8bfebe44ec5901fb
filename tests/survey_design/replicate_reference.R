# Writes replicate_weights.csv, the multipliers that R's survey package generates for a simulated sample, and
# replicate_reference.csv, its estimates from them. Run it in this directory: Rscript replicate_reference.R
suppressMessages(library(survey))
options(survey.replicates.mse = TRUE)
set.seed(1)
i <- 0:39
homes <- data.frame(
  weight = 10 + (i * 7) %% 23, kwh = 2000 + (i * i * 37) %% 9001, people = 1 + (i * 5) %% 6,
  cluster = i %/% 2, pair = i %/% 4, stratum = findInterval(i %/% 2, c(2, 5, 7, 12)),
  region = ifelse(i < 10, "coast", "inland")
)
build_design <- function(...) svydesign(~cluster, weights = ~weight, data = homes, ...)
paired <- build_design(strata = ~pair)
stratified <- as.svrepdesign(build_design(strata = ~stratum), "JKn")
wrap_multipliers <- function(multipliers, type) suppressWarnings(
  svrepdesign(data = homes, repweights = multipliers * homes$weight, weights = ~weight, type = type)
)
signs <- 2 * hadamard(39) - 1
designs <- list(
  fay = as.svrepdesign(paired, "Fay", fay.rho = 0.3),
  brr = as.svrepdesign(paired, "BRR"),
  jackknife = as.svrepdesign(build_design(), "JK1"),
  `stratified-jackknife` = stratified,
  `paired-jackknife` = wrap_multipliers(1 + outer(homes$pair, 0:9, "==") * (2 * homes$cluster %% 2 - 1), "JK2"),
  bootstrap = as.svrepdesign(build_design(), "subbootstrap", replicates = 50),
  `successive-difference` = wrap_multipliers(1 + (signs - signs[c(2:40, 1), ]) / sqrt(8), "successive-difference")
)
multipliers <- list()
rows <- list()
for (scheme in names(designs)) {
  design <- designs[[scheme]]
  by_home <- signif(weights(design, "analysis") / homes$weight, 10)
  multipliers[[scheme]] <- data.frame(scheme = scheme, t(by_home))
  for (level in c("all", "coast", "inland")) {
    domain <- if (level == "all") design else suppressWarnings(subset(design, region == level))
    total <- svytotal(~kwh, domain)
    degrees_of_freedom <- if (scheme == "stratified-jackknife") degf(domain) else Inf
    rows[[length(rows) + 1]] <- data.frame(
      scheme = scheme, level = level, total = unname(coef(total)), se = as.vector(SE(total)),
      upper_95 = confint(total, df = degrees_of_freedom)[2],
      ratio_se = if (level == "all") as.vector(SE(svyratio(~kwh, ~people, domain))) else NA
    )
  }
}
write.csv(do.call(rbind, multipliers), "replicate_weights.csv", row.names = FALSE, quote = FALSE)
write.csv(do.call(rbind, rows), "replicate_reference.csv", row.names = FALSE, quote = FALSE)
