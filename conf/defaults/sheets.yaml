SubjectTable:
  centre: null            # a column named centre, else the study's only centre
  subject: null           # a column with a usual name: subject, SubjectID, PatientID, ID, ...
  subject_pattern: null
  visit: null
  columns: []
  missing: []
  worksheet: null         # the worksheet that holds most of the declared columns
  encoding: null          # UTF-8 or UTF-16, else Windows-1252
  decimal: null           # as the file's other numbers show
  date_order: null        # as the file's other dates show
  constants: {}
  may_shrink: false

FromColumn:
  column: null            # the column of identifiers
  pattern: null

Sheet:
  units: {}

TableSource:
  sequence: null          # this and the next four: a column of that name, else none
  phase: null
  region: null
  normalization: null
  discretization: null
  modality: null
  prefix: ""
  select: []
  ignore: []

Variable:
  from: null              # the variable's own name
  type: null
  map: {}
  groups: {}
  keep_case: false

Cohort:
  exclude: []
  where: {}

EventColumn:
  map: {}

Duration:
  columns: []
  start: null
  end: []
  zero: refuse
  contradiction: refuse
