site_name: radlake
strict: true
use_directory_urls: false
exclude_docs: generate/
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}

theme:
  name: material
  font: false             # The site loads nothing from elsewhere.
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start: [Overview: index.md, Tutorial: tutorial.md, statistics.md, glossary.md]
  - How to: [pyradiomics.md, harmonize-a-table.md, operations.md, A cluster: cluster.md, extending.md]
  - A study:
      - images.md
      - tables-and-sheets.md
      - preprocessing.md
      - normalization.md
      - features.md
      - harmonization.md
      - experiments.md
      - A test set: test-set.md
      - report.md
      - prediction.md
      - lake.md
  - Reference:
      - reference/keys.md
      - reference/parameters.md
      - reference/commands.md
      - reference/views.md
      - reference/python.md
      - reference/images.md
      - reference/tables.md
      - reference/preprocessing.md
      - reference/features.md
      - reference/harmonization.md
      - reference/lake.md
      - reference/evidence.md
  - About: [benchmarks.md, architecture.md]
