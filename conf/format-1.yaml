# The values that give release 0.2.0's behaviour, for settings whose default has changed or that were added
# with another default. They are listed by class, as in conf/defaults.
#
# A lake that 0.2.0 froze, and a model that it stored, take these in place of today's defaults. A setting that was
# added since enters a key only when it differs from its value here, or from its default if it has none here.
Duration:
  contradiction: keep

BaseExperiment:
  repeats: 1

OutcomeExperiment:
  leave_one_centre_out: false

Preprocessing:
  n4: simpleitk
