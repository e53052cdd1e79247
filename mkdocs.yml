site_name: loras_keras
site_description: Label smoothing and calibration for Keras 3, and a semantic parser that uses them.
use_directory_urls: false # so that site/index.html opens without a server
exclude_docs: /tools/
not_in_nav: /repository/
hooks: [docs/tools/site_hooks.py]
watch: [README.md, CHANGELOG.md, loras_keras]

nav:
  - Overview: index.md
  - Results: results.md
  - Keras classifiers:
      - Train with label smoothing: losses.md
      - Choose a method: which-method.md
      - Train on wrong labels, and find them: wrong-labels.md
      - Calibrate a model: calibration.md
      - Compare methods on your model: compare.md
      - Smooth by region of the data: structural.md
  - Semantic parser:
      - Tutorial: tutorial.md
      - Come from Rasa, Dialogflow or LUIS: from-rasa.md
      - Prepare your data: data.md
      - Train and use a parser: parser.md
      - Resolve slot values: values.md
      - Evaluate a parser: evaluation.md
      - Start from your own checkpoint: backbones.md
      - Use GPUs and resume a run: training.md
      - Serve a parser: serving.md
      - The light runtime: light-runtime.md
      - Run the pipeline: pipeline.md
  - API reference:
      - Losses: api/losses.md
      - Layers: api/layers.md
      - Calibration and metrics: api/calibration.md
      - Comparing methods: api/compare.md
      - Structural smoothing: api/structural.md
      - Parser and data: api/parser.md
  - Project:
      - Changelog: changelog.md
      - Development: development.md
      - Architecture: architecture.md
      - Add a loss, backbone or reader: extending.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  palette: { primary: blue grey, accent: blue }
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/tools/docstring_style.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            docstring_section_style: list
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
