# The defaults.
kind: CronJob
