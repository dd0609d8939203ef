project:
  type: website
  execute-dir: project
  pre-render: scripts/render.py before
  post-render: scripts/render.py after
  # Pages are named one by one, so that a reader's own .qmd is never published.
  # The home page reads the others' results, so it comes last.
  render:
    - /01-simulate.qmd
    - /02-modelling.qmd
    - /03-pmwg-recovery.qmd
    - /04-calibration.qmd
    - /05-words.qmd
    - /docs/own-durations.qmd
    - /docs/own-response-times.qmd
    - /docs/setup.qmd
    - /docs/files.qmd
    - /docs/folders.qmd
    - /docs/reports.qmd
    - /docs/from-r.qmd
    - /docs/words.qmd
    - /docs/models.qmd
    - /docs/designs.qmd
    - /docs/recording.qmd
    - /docs/priors.qmd
    - /docs/custom.qmd
    - /docs/learning.qmd
    - /docs/fitting.qmd
    - /docs/checking.qmd
    - /docs/comparing.qmd
    - /docs/calibration.qmd
    - /docs/clusters.qmd
    - /docs/cache.qmd
    - /docs/validation.qmd
    - /docs/published.qmd
    - /docs/speed.qmd
    - /docs/sampler.qmd
    - /docs/reference.qmd
    - /docs/archive.qmd
    - /docs/contributing.qmd
    - /index.qmd

website:
  title: Simulate, Fit, Recover
  favicon: docs/theme/icon.svg
  page-navigation: true
  search: true
  sidebar:
    style: docked
    contents:
      - text: Questions and answers
        href: index.qmd
      - section: Chapters
        contents:
          - { text: "1. Simulated vowels", href: 01-simulate.qmd }
          - { text: "2. Real vowels", href: 02-modelling.qmd }
          - { text: "3. Response times", href: 03-pmwg-recovery.qmd }
          - { text: "4. Calibration and design", href: 04-calibration.qmd }
          - { text: "5. Words", href: 05-words.qmd }
      - section: Your own data
        contents:
          - { text: Durations, href: docs/own-durations.qmd }
          - { text: Response times, href: docs/own-response-times.qmd }
      - section: Getting started
        contents:
          - { text: Setting up, href: docs/setup.qmd }
          - { text: Data files, href: docs/files.qmd }
          - { text: Folders of raw files, href: docs/folders.qmd }
          - { text: Reports, href: docs/reports.qmd }
          - { text: Coming from R, href: docs/from-r.qmd }
      - section: Models
        contents:
          - { text: The model with words, href: docs/words.qmd }
          - { text: Response-time models, href: docs/models.qmd }
          - { text: Groups and covariates, href: docs/designs.qmd }
          - { text: Deadlines and trimming, href: docs/recording.qmd }
          - { text: Priors, href: docs/priors.qmd }
          - { text: Your own model, href: docs/custom.qmd }
          - { text: Building on our models, href: docs/learning.qmd }
      - section: Fitting and checking
        contents:
          - { text: Fitting, href: docs/fitting.qmd }
          - { text: Checking a fit, href: docs/checking.qmd }
          - { text: Comparing models, href: docs/comparing.qmd }
          - { text: Recovery studies, href: docs/calibration.qmd }
          - { text: Clusters, href: docs/clusters.qmd }
          - { text: The cache, href: docs/cache.qmd }
      - section: Background
        contents:
          - { text: Calibration results, href: docs/validation.qmd }
          - { text: Published estimates, href: docs/published.qmd }
          - { text: Speed, href: docs/speed.qmd }
          - { text: How the sampler works, href: docs/sampler.qmd }
          - { text: Reference, href: docs/reference.qmd }
          - { text: Archiving, href: docs/archive.qmd }
          - { text: Contributing, href: docs/contributing.qmd }

bibliography: docs/references.bib

# Both would serve stale results after a module or a Stan program changes.
execute:
  freeze: false
  daemon: false

filters:
  - { at: post-render, path: docs/theme/colophon.lua }
  - { at: post-render, path: docs/theme/offline.lua }
  - { at: post-render, path: docs/theme/repeatable.lua }
  - { at: post-render, path: docs/theme/scripts.lua }

format:
  html:
    theme: [default, docs/theme/theme.scss]
    syntax-highlighting: a11y
    html-math-method: mathml # offline.lua uses KaTeX instead where set-up has installed it
    fig-format: retina
    fig-width: 7
    fig-height: 4
    toc: true
    appendix-style: none
    reference-location: section
    code-copy: true
    code-tools: { source: true, toggle: false, caption: Source }
    grid: { sidebar-width: 280px, body-width: 680px, margin-width: 230px }
