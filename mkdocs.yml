# The manual as a site, which `make docs` builds with Zensical.
# The site loads nothing from another host. A web font, `repo_url` or a Mermaid diagram would.
site_name: Hornbill
site_dir: build/site

# The patterns take in every page, so none can be missing from the navigation.
nav:
  - index.md
  - tutorial.md
  - How-to guides:
      - how-to/serve-a-picture-model.md
      - how-to/serve-a-text-model.md
      - how-to/serve-a-table-model.md
      - how-to/use-a-model-inside-flask.md
      - how-to/move-from-tf-serving.md
      - how-to/*.md
  - concepts.md
  - Reference:
      - reference/api.md
      - reference/options.md
      - reference/input.md
      - reference/model-formats.md
      - reference/old-keras.md
      - reference/commands.md
      - reference/data-files.md
      - reference/server.md
      - reference/rest-and-grpc.md
      - reference/tf-serving.md
      - reference/*.md
  - Contributing: contributing/
  - "*"

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

# Only what GitHub shows too, so that a page reads the same in both places.
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences: { relaxed_headers: true }
  - toc: { permalink: true }

plugins:
  - search
  - literate-nav
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false # read the source, and import none of it
            docstring_style: null # docstrings are plain Markdown
            filters: ["!^_"]
            group_by_category: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
