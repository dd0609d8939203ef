project:
  type: website
  execute-dir: project
  render:
    - "*.qmd"

website:
  title: Simulate, Fit, Recover

bibliography: docs/references.bib

execute:
  freeze: false
  daemon: false

format:
  html:
    toc: true
