# Do PET and CT features predict survival at a new centre, and which harmonization does each need?
# Features follow the IBSI standard, with settings of their own for each modality. Paths are relative to this file.
name: pet-ct
lake: pet-ct-lake

sources:
  - centre: my-hospital
    path: incoming/my-hospital          # DICOM in any layout, with RTSTRUCT or SEG; PET becomes body-weight SUV
    modality: [CT, PT]

regions:
  tumour: ["GTV*"]                      # name patterns for RTSTRUCT and SEG; numbers for label maps

clinical:
  - path: clinical.csv                  # with several centres, add a column named centre
    subject: subject                    # the column that holds the DICOM PatientID
    columns: [days, event, age, sex]

variables:                              # in a map the first matching pattern wins
  vendor:
    from: manufacturer
    map: {"GE*": GE, "SIEMENS*": Siemens, "CPS*": Siemens, "Philips*": Philips, "Toshiba*": Canon, "Canon*": Canon}

extraction:
  by_modality:
    CT:
      params:
        standard: ibsi
        spacing_mm: 2
        round_intensities: true         # to whole Hounsfield units
        intensity_range: [-1000, 400]   # leaves out bone; for soft tissue alone use [-200, 200] and bins of 10
        bin_width: 25
        aggregations: [3D_avg]
    PT:
      params:
        standard: ibsi
        spacing_mm: 3
        intensity_range: [0]            # so that the bins of every scan start at an SUV of 0
        bin_width: 0.25
        ivh_bin_width: 0.1
        aggregations: [3D_avg]

harmonization:
  methods: [none, combat, shrinkage]
  batch: [vendor]
  protect: [age, sex]

experiments:
  - name: survival
    kind: survival
    time: days
    event: event
    predictors: {pca: 5}
