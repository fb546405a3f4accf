# .site holds links to the manual's files, laid out as in the repository, so that one link works in both.
site_name: PURA
site_description: Test-time adaptation for RGB-T object tracking
docs_dir: .site
site_dir: output/site
use_directory_urls: false
exclude_docs: "*.safetensors"
strict: true
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [lib, ltr]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - README.md
  - Start:
      - docs/tutorial.md
      - docs/ostrack.md
      - docs/zoo.md
      - Model card: pretrained/README.md
  - Track:
      - docs/own-footage.md
      - docs/plugin.md
      - docs/methods.md
      - docs/onnx.md
  - Experiment:
      - docs/data.md
      - docs/testing.md
      - docs/vot.md
      - docs/scoring.md
      - docs/figures.md
      - docs/training.md
      - docs/classification.md
      - docs/extending.md
  - Results:
      - docs/comparison.md
      - docs/reproducing.md
      - docs/speed.md
      - docs/clips.md
      - pretrained/TRAINING.md
  - Reference:
      - docs/configuration.md
      - docs/api.md
      - docs/development.md
      - CHANGELOG.md
      - pretrained/LICENSE.md
