site_name: genens
site_description: Semi-supervised ensembles of generative and neural agents that learn to agree
site_dir: build/manual
strict: true
# Plain file names, so that the built manual opens from a folder.
use_directory_urls: false
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
not_in_nav: experiments/

theme:
  name: readthedocs
  # It would come from another site.
  highlightjs: false
extra_css: [manual.css]

hooks: [docs/outside_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true }
  - toc: { permalink: true, toc_depth: 3 }

nav:
  - genens: index.md
  - Label a table:
      - label-a-table.md
      - labelling.md
      - files.md
      - saved-models.md
      - commands.md
  - Work with agents:
      - agents.md
      - ensembles.md
      - agreement.md
      - consensus.md
      - diversity.md
      - own-agents.md
  - Run experiments:
      - recipes.md
      - studies.md
      - papers.md
      - benchmarks.md
  - Program:
      - api.md
      - code-map.md
      - CHANGELOG.md
