# Writes survey_reference.csv: what R's survey package gives for the made-up sample of test_strata.py.
# Run it in this directory, with survey 4.5 or later: Rscript survey_reference.R
suppressMessages(library(survey))
i <- 0:119
homes <- data.frame(
  stratum = i %% 4, cluster = (i %/% 4) %% (3 + i %% 4), weight = 10 + (i * 7) %% 23,
  kwh = 2000 + (i * i * 37) %% 9001, people = 1 + (i * 5) %% 6, official = 2500 + (i * i * 41) %% 8009,
  kind = ifelse(i %% 20 %in% c(0, 1, 8), "flat", "house"),
  clusters_in_stratum = 8 + 5 * (i %% 4), homes_in_stratum = 100 + 70 * (i %% 4), fraction = 0.1 + 0.2 * (i %% 4)
)
homes$lonely <- ifelse(homes$stratum == 3, 0, homes$cluster)
homes$region <- ifelse(homes$stratum %in% c(0, 3), "north", "south")
design <- function(ids, ...) svydesign(ids, weights = ~weight, data = homes, nest = TRUE, ...)
designs <- list(
  strata = design(~1, strata = ~stratum),
  strata_corrected = design(~1, strata = ~stratum, fpc = ~homes_in_stratum),
  clusters = design(~cluster),
  both = design(~cluster, strata = ~stratum),
  both_corrected = design(~cluster, strata = ~stratum, fpc = ~clusters_in_stratum),
  both_fraction = design(~cluster, strata = ~stratum, fpc = ~fraction),
  certainty = design(~lonely, strata = ~stratum),
  average = design(~lonely, strata = ~stratum),
  centre = design(~lonely, strata = ~stratum)
)
rows <- list()
for (name in names(designs)) {
  options(survey.lonely.psu = switch(name, certainty = "certainty", average = "average", centre = "adjust", "fail"))
  whole <- designs[[name]]
  for (level in c("all", "flat", "house", "north", "south")) {
    part <- if (level == "all") whole else subset(whole, kind == level | region == level)
    found <- list(
      total = svytotal(~kwh, part), ratio = svyratio(~kwh, ~people, part),
      difference = svytotal(~ I(kwh - official), part)
    )
    for (what in names(found)) {
      each <- found[[what]]
      rows[[length(rows) + 1]] <- data.frame(
        design = name, level = level, what = what, total = unname(coef(each)), se = as.vector(SE(each)),
        upper_95 = confint(each, df = degf(part))[2]
      )
    }
  }
}
write.csv(do.call(rbind, rows), "survey_reference.csv", row.names = FALSE, quote = FALSE)
