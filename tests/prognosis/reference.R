# What R makes of the table that test_against_r.py writes. Each result is one CSV file in the same directory.
setwd(commandArgs(TRUE)[1])
library(survival)
keep <- function(name, value) write.csv(value, paste0(name, ".csv"), row.names = FALSE)
patients <- read.csv("patients.csv", stringsAsFactors = TRUE)
features <- patients[grep("_original_", names(patients))]
outcome <- Surv(patients$survival_days, patients$dead)

kept <- features[-caret::findCorrelation(cor(features), 0.8, exact = FALSE)]
keep("uncorrelated", data.frame(name = names(kept)))

lasso <- glmnet::cv.glmnet(as.matrix(kept), outcome, family = "cox", foldid = patients$fold, thresh = 1e-12,
                           lambda = read.csv("penalties.csv")$penalty)
keep("path", t(as.matrix(lasso$glmnet.fit$beta)))
keep("deviance", data.frame(deviance = lasso$cvm))

full <- coxph(reformulate(c("age", "sex", "grade", "idh", "resection", names(kept)[1:5]), "outcome"), patients)
keep("stepwise", data.frame(name = attr(terms(MASS::stepAIC(full, trace = 0)), "term.labels")))

patients$resection <- relevel(patients$resection, "gross_total")
one <- data.frame(age = 52, resection = "subtotal", idh = "wildtype")
fits <- list(plain = coxph(outcome ~ age + resection, patients),
             stratified = coxph(outcome ~ age + resection + strata(idh), patients))
for (name in names(fits)) {
  fit <- fits[[name]]
  keep(paste0(name, "_ratios"), summary(fit, scale = c(10, 1, 1))$conf.int[, c(1, 3, 4)])
  for (survived in c(0, 6)) {
    curve <- survfit(fit, one, ctype = 1, conf.type = "log-log", start.time = survived * 365.25 / 12)
    at <- summary(curve, times = c(1, 2, 3) * 365.25)
    keep(paste0(name, "_curve_", survived), data.frame(at$surv, at$lower, at$upper))
  }
}
keep("concordance", data.frame(value = concordance(outcome ~ age, patients, reverse = TRUE)$concordance))
