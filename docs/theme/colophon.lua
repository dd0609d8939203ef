-- End every page with its references, then the software's versions and the page's `seeds:` line.

local cites, heads_references, places_references = false, false, false

function Cite(cite)
  cites = true
end

function Header(header)
  heads_references = heads_references or header.identifier == "references"
end

function Div(div)
  places_references = places_references or div.identifier == "refs"
end

function Pandoc(page)
  if cites and not places_references then
    if not heads_references then
      page.blocks:insert(pandoc.Header(2, "References", { id = "references" }))
    end
    page.blocks:insert(pandoc.Div({}, { id = "refs" }))
  end

  -- scripts/render.py writes this file just before the render.
  local file = assert(io.open(quarto.project.directory .. "/.quarto/software.txt"))
  local software = file:read("a")
  file:close()

  local seeds = page.meta.seeds or pandoc.Inlines("none")
  if pandoc.utils.type(seeds) == "List" then
    seeds = pandoc.Inlines(table.concat(seeds:map(pandoc.utils.stringify), ", "))
  end
  local note = pandoc.Inlines(pandoc.Strong("Colophon."))
    .. pandoc.Inlines((" Made with %s. Seeds: "):format(software))
    .. seeds
    .. pandoc.Inlines(".")
  page.blocks:insert(pandoc.Div(pandoc.Para(note), { id = "colophon" }))
  return page
end
