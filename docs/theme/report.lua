-- A reader's report travels alone: unlink the other pages, and put its tables into their links.

function Link(link)
  local table_name = link.target:match("data/results/(.+)")
  local file = table_name and io.open(quarto.project.directory .. "/results/" .. table_name, "rb")
  if file then
    link.target = "data:text/csv;charset=utf-8;base64," .. quarto.base64.encode(file:read("a"))
    link.attributes.download = table_name
    file:close()
    return link
  elseif table_name or link.target:find("%.qmd") and not link.target:find("^https?:") then
    return link.content
  end
end
