site_name: gpcal
site_description: Turn any classifier's scores into probabilities that can be trusted
strict: true
use_directory_urls: false # The built site also opens straight from the disk.
exclude_docs: "*.py"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # No page loads anything from another host.
  icon:
    logo: material/chart-bell-curve-cumulative
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - toc.integrate # This leaves room for 100 columns of code.
extra_css: [style.css]

hooks: [docs/run_tutorials.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/lazy_exports.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_toc_entry: false
            show_source: false

markdown_extensions:
  - attr_list
  - l2m4m:LaTeX2MathMLExtension # Formulas become MathML as the site is built.
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Getting started:
      - Overview: index.md
      - install.md
  - Tutorials:
      - Fix a classifier: tutorials/classifier.md
      - A rare-event risk model: tutorials/risk-model.md
      - A neural network: tutorials/network.md
      - The published method: tutorials/published.md
  - How-to guides:
      - Calibrate:
          - calibrating.md
          - choosing.md
          - comparing.md
          - features.md
          - risk-models.md
          - deep-learning.md
          - online.md
          - decisions.md
          - Active learning: active.md
      - Deploy:
          - saving.md
          - export.md
          - gpus.md
      - Recipes:
          - recipes/conformal-sets.md
          - recipes/threshold.md
          - recipes/ensemble.md
      - Extend:
          - extending.md
          - gpflow.md
      - Switch:
          - from-scikit-learn.md
          - from-pycalib.md
      - troubleshooting.md
  - Background:
      - concepts.md
      - method.md
      - benchmarks.md
      - experiments.md
  - Reference:
      - inputs.md
      - metrics.md
      - plots.md
      - commands.md
      - files.md
      - classifiers.md
      - API:
          - gpcal: api/gpcal.md
          - gpcal.metrics: api/metrics.md
          - gpcal.plots: api/plots.md
          - gpcal.active: api/active.md
          - gpcal.gpflow: api/gpflow.md
          - classifiers: api/classifiers.md
      - Contributing:
          - architecture.md
          - development.md
