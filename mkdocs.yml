site_name: Quanvo
strict: true
use_directory_urls: false  # so that site/index.html opens without a server
hooks: [docs/generate.py]
exclude_docs: "*.py*"
watch: [README.md]

theme:
  name: material
  font: false  # fonts would come from the internet
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [circuits, service, client]
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "!^model_"]
            merge_init_into_class: true
            preload_modules: [quanvo_circuits]
            separate_signature: true
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - tutorial.md
  - Train and evaluate: [training.md, data.md, evaluating.md, narrow.md, vision.md]
  - Use a QPU: [hardware.md, stand-in.md]
  - Build your own: [layers.md, circuits.md, qiskit.md, backends.md, devices.md]
  - Serve a group: [service.md, rest.md]
  - Reference:
      - pitfalls.md
      - glossary.md
      - reference/commands.md
      - reference/options.md
      - reference/python.md
      - reference/jobs.md
  - Contribute: [architecture.md, simulators.md]
  # docs/generate.py adds the pages of docs/results/.
