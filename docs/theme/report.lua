-- A reader's report travels without the site: unlink the other pages, and link its own tables.

function Link(link)
  local table_name = link.target:match("data/results/(.+)")
  if table_name then
    link.target = "results/" .. table_name
    return link
  elseif link.target:find("%.qmd") and not link.target:find("^https?:") then
    return link.content
  end
end
