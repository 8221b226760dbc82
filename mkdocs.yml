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
  font: false # No page loads anything from another host.
  icon:
    logo: material/chart-bell-curve-cumulative
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
extra_css: [style.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/lazy_exports.py, docs/own_defaults.py]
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
  - docs.run_tutorials:Tutorials
  - tables
  - l2m4m:LaTeX2MathMLExtension # Formulas become MathML as the site is built.
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - index.md
  - Tutorials:
      - A classifier: tutorials/classifier.md
      - A risk model: tutorials/risk-model.md
      - A neural network: tutorials/network.md
      - A language model: tutorials/language-model.md
  - Guides:
      - calibrating.md
      - features.md
      - rows.md
      - audits.md
      - decisions.md
      - deploying.md
      - commands.md
      - jobs.md
      - inputs.md
      - metrics.md
      - experiments.md
  - Background:
      - tutorials/model.md
      - method.md
      - benchmarks.md
      - development.md
  - API reference:
      - gpcal: api/gpcal.md
      - gpcal.metrics: api/metrics.md
      - gpcal.plots: api/plots.md
      - gpcal.active: api/active.md
      - gpcal.gpflow: api/gpflow.md
      - classifiers: api/classifiers.md
      - experiments: api/experiments.md
