-- Drop the random name that Jupyter gives each chunk, so that the same page has the same bytes.

function Div(div)
  if div.classes:includes("cell") and div.identifier:match("^" .. ("%x"):rep(8) .. "$") then
    div.identifier = ""
    return div
  end
end
