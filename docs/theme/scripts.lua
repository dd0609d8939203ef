-- Give every page our scripts. A reader's report has no search.

function Meta(meta)
  local scripts = pandoc.List({ { path = "page.js" } })
  if not meta.report then
    scripts:insert({ path = "search.js", attribs = { defer = "" } })
  end
  quarto.doc.add_html_dependency({ name = "compendium", scripts = scripts })
end
