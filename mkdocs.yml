# Zensical builds the site from this file: `make site`.
site_name: radlake
use_directory_urls: false
exclude_docs: generate/

theme:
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
      - Robustness: robustness.md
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
      - reference/experiments.md
      - reference/report.md
      - reference/lake.md
      - reference/evidence.md
  - About: [benchmarks.md, architecture.md]
