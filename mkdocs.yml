# The manual as a site. Zensical builds it, and reads this file.
#
#   Packages: zensical>=0.1.9  mkdocstrings-python>=2.0  ruff (which lays out the signatures)
#   Command:  python docs/site/build.py
#
# That script gathers the pages in build/docs, and writes the site to build/site. It needs no network,
# torch or compiled core, and fails on a broken link or anchor.
site_name: ofpipe
site_description: Fast image loading for PyTorch
docs_dir: build/docs
site_dir: build/site
use_directory_urls: false # so that the pages also open without a web server

nav:
  - Home: README.md
  - Getting started:
      - Installing: docs/install.md
      - A first run: docs/first-run.md
      - Glossary: docs/glossary.md
  - Loading and training:
      - DataLoader: docs/data-loader.md
      - ImageLoader: docs/loader.md
      - Augmentation: docs/augmentation.md
      - Masks, boxes and captions: docs/targets.md
      - Training runs: docs/training.md
      - Using a GPU: docs/gpu.md
      - Why is my loader slow?: docs/slow.md
  - Preparing data:
      - Loading in place: docs/in-place.md
      - Sources and labels: docs/sources.md
      - Well-known datasets: docs/datasets.md
      - Broken and unusual images: docs/odd-images.md
      - Reading and writing records: docs/records.md
      - Slow disks and object storage: docs/storage.md
      - The command line: docs/cli.md
  - Migrating:
      - From OneFlow: docs/oneflow.md
      - From TensorFlow's image ops: docs/ops.md
  - API reference:
      - Overview: docs/api/README.md
      - Loaders: docs/api/loaders.md
      - Datasets and conversion: docs/api/data.md
      - Statistics, reports and errors: docs/api/results.md
      - ofpipe.augment: docs/api/augment.md
      - ofpipe.nn: docs/api/nn.md
      - ofpipe.ops: docs/api/ops.md
  - About:
      - Performance: docs/performance.md
      - Promises and limits: docs/trust.md
      - Stored formats: docs/formats.md
      - Architecture: docs/architecture.md
      - Contributing: CONTRIBUTING.md
      - Changelog: CHANGELOG.md

theme:
  font: false # the reader's own fonts, in place of Google's
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.top
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css:
  - docs/site/style.css

markdown_extensions:
  - admonition
  - tables
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # the source is read, and never imported
            extensions: [docs/site/reference.py]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false # one entry may describe several arguments
            filters: ["!^_", "!_extra_state$"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: false # they name private aliases
            show_source: false
