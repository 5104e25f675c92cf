# Without prediction and the availability rules, only four kinds are read.
deschedulerPolicy:
  landingCheck: false
  maxUnavailablePerWorkload: 100%
