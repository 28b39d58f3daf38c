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
            # The second hides what only the package's own files ask of each other.
            filters:
              - "!^_"
              - "!(?x)^(
                score_voters | opening_sentences | gains_sentences | closing_sentences |
                fit_problem | fit_sample | read_problem | read_task | reads_votes | prior_trust | fires |
                narrow_schema | keep_learned | fit_schema | keep_fit | of |
                keep_trial | judge | named_columns | encode_first |
                as_member | can_mask | check_nesting | encode | in_chunks |
                predicts_in_threads | predict_encoded | numbers_per_row | start_learner | solve |
                resolve | consensus_method | agent_outputs | agent_joints | joint |
                parameter_tables | start_weighted | trial_inference | build_family | start_trainer
                | agent_kind | can_agree | can_disagree | takes_sparse | has_folds |
                member_settings | unfitted_agents_ | origin_ | task_ | learn_combiner | holding |
                check_settings | mean_type | calibration_type | is_tempered | discounts_duplicates
                | encode_as_fitted | reading | fit_ranks | column_masks | label | fold_count |
                training_rows | shaped_target | most_consensus_elements
                )$"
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
  - How to:
      - label-a-table.md
      - page.md
      - sources.md
      - images.md
      - nightly.md
      - research.md
  - Concepts:
      - labelling.md
      - agents.md
      - ensembles.md
      - agreement.md
      - consensus.md
      - diversity.md
  - Reference:
      - commands.md
      - files.md
      - saved-models.md
      - recipes.md
      - studies.md
      - own-agents.md
      - api.md
      - code-map.md
      - CHANGELOG.md
  - Results:
      - benchmarks.md
      - papers.md
